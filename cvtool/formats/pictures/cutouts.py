"""Objects on a transparent ground: a PNG for each object of an image, or one video for a video."""

from collections.abc import Iterator
from itertools import chain
from typing import cast

import numpy as np
from PIL import Image, ImageFilter

from cvtool.formats.pictures.pieces import PieceWriter, masks_of
from cvtool.formats.writer import Result
from cvtool.masks import Patch
from cvtool.media.frame import Frame, Pixels, Size
from cvtool.media.image import ImageFrame
from cvtool.media.source import Source
from cvtool.records import Record

# After the blur, a steep curve keeps the rounded outline but makes the edge crisp again.
_STEEPENED = [min(255, max(0, 2 * level - 127)) for level in range(256)]


class CutoutWriter(PieceWriter):
    def suffix(self, frame: Frame) -> str:
        return ".png"

    def pieces(self, record: Record, picture: Image.Image) -> Iterator[Image.Image | None]:
        for patch in map(Patch.decode, masks_of(record)):
            yield _cut_out(picture, patch) if patch.inside.size else None

    def prepare(self, result: Result) -> None:
        if isinstance(result.frame, ImageFrame):
            super().prepare(result)
        elif result.frame:
            result.prepared = _all_cut_out(result.record, result.frame)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        good = (result for result in results if result.frame)
        if first := next(good, None):
            write = super().write if isinstance(first.frame, ImageFrame) else self._write_video
            write(source, chain([first], good))

    def _write_video(self, source: Source, results: Iterator[Result]) -> None:
        import av  # slow to load

        from cvtool.media.video import VideoFrame
        from cvtool.media.video_writer import VideoWriter, lossless

        with self.output.create_for(source, ".mov") as file:
            video = None
            for result in results:
                frame = cast(VideoFrame, result.frame)
                video = video or VideoWriter(file, ".mov", frame, lossless("rgba"))
                pixels = _all_cut_out(result.record, frame) if result.prepared is None else result.prepared
                if frame.size != video.size:
                    pixels = np.asarray(Image.fromarray(pixels).resize(video.size))
                video.add(av.VideoFrame.from_numpy_buffer(pixels, "rgba"), frame)
            assert video
            video.close()


def _all_cut_out(record: Record, frame: Frame) -> Pixels:
    """RGBA. Only the surroundings of objects are worked on; where two touch, there is no edge."""
    patches = [patch for patch in map(Patch.decode, masks_of(record)) if patch.inside.size]
    covered, pixels = np.zeros(frame.size[::-1], bool), np.zeros((*frame.size[::-1], 4), np.uint8)
    for patch in patches:
        covered[patch.window] |= patch.inside
    if sum(patch.inside.size for patch in patches) > covered.size:
        patches = [Patch(covered)]
    picture, reach = frame.picture(), round(2 * _softness(frame.size))
    for patch in patches:
        own, near = (patch.framed(margin, frame.size) for margin in (reach, 3 * reach))
        piece = _cut_out(picture, Patch(covered[near.window], near.left, near.top))
        left, top = max(0, near.left - reach), max(0, near.top - reach)
        pixels[own.window] = np.asarray(piece)[Patch(own.inside, own.left - left, own.top - top).window]
    return pixels


def _softness(size: Size) -> float:
    return max(1.0, max(size) / 1500)


def _cut_out(picture: Image.Image, patch: Patch) -> Image.Image:
    """Hidden pixels are blanked, so that what was cut away cannot be brought back."""
    softness = _softness(picture.size)
    framed = patch.framed(round(2 * softness), picture.size)
    hard = Image.fromarray(framed.inside * np.uint8(255))
    alpha = hard.filter(ImageFilter.GaussianBlur(softness)).point(_STEEPENED)
    piece = picture.crop(framed.box)
    piece.paste(0, mask=Image.fromarray(np.asarray(alpha) == 0))
    piece.putalpha(alpha)
    return piece
