"""Objects on a transparent ground: a PNG for each object of an image, or one video for a video."""

from collections.abc import Iterator
from itertools import chain
from typing import cast

import av
import numpy as np
from PIL import Image, ImageFilter

from cvtool.formats.pictures.pieces import masks_of, piece_name
from cvtool.formats.writer import Result, Writer
from cvtool.masks import Patch, paint_ids
from cvtool.media.frame import Frame, Pixels, Size
from cvtool.media.image_writer import save_picture
from cvtool.media.source import Source
from cvtool.media.video import VideoFrame
from cvtool.media.video_writer import VideoWriter, lossless
from cvtool.records import Record

# After the blur, a steep curve keeps the rounded outline but makes the edge crisp again.
_STEEPENED = [min(255, max(0, 2 * level - 127)) for level in range(256)]


class CutoutWriter(Writer):
    def write(self, source: Source, results: Iterator[Result]) -> None:
        good = ((result.record, result.frame) for result in results if result.frame)
        for record, frame in good:
            if isinstance(frame, VideoFrame):
                self._write_video(source, frame, chain([(record, frame)], good))
            elif record.findings:
                self._write_objects(source, record, frame)

    def _write_objects(self, source: Source, record: Record, frame: Frame) -> None:
        pixels = frame.pixels()
        for number, (found, mask) in enumerate(zip(record.findings, masks_of(record), strict=True), 1):
            patch = Patch.decode(mask)
            if patch.inside.size:
                name = self.output.claim(piece_name(source, record, number, found.label), ".png")
                with self.output.create(name) as file:
                    save_picture(file, ".png", _cut_out(pixels, patch), icc_profile=frame.colour_profile)

    def _write_video(self, source: Source, first: VideoFrame, frames: Iterator[tuple[Record, Frame]]) -> None:
        with self.output.create_for(source, ".mov") as file:
            video = VideoWriter(file, ".mov", first, lossless("rgba"))
            for record, frame in frames:
                masks = masks_of(record)
                covered = np.zeros(frame.size[::-1], np.uint8)
                paint_ids(masks, [1] * len(masks), covered)
                picture = _cut_out(frame.pixels(), Patch(covered.view(bool))).resize(video.size)
                video.add(av.VideoFrame.from_ndarray(np.asarray(picture), "rgba"), cast(VideoFrame, frame))
            video.close()


def _cut_out(pixels: Pixels, patch: Patch) -> Image.Image:
    """Hidden pixels are blanked, so that what was cut away cannot be brought back."""
    size: Size = pixels.shape[1], pixels.shape[0]
    softness = max(1.0, max(size) / 1500)
    framed = patch.framed(round(2 * softness), size)
    hard = Image.fromarray(framed.inside * np.uint8(255))
    alpha = np.asarray(hard.filter(ImageFilter.GaussianBlur(softness)).point(_STEEPENED))
    return Image.fromarray(np.dstack([pixels[framed.window] * (alpha > 0)[..., None], alpha]))
