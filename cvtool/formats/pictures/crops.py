"""One picture per object: the inside of its box."""

from collections.abc import Iterator

from PIL import Image

from cvtool.formats.pictures.pieces import piece_name
from cvtool.formats.writer import Result, Writer
from cvtool.masks import Patch, whole_pixels
from cvtool.media.frame import Size
from cvtool.media.image import ImageFrame
from cvtool.media.image_writer import save_picture
from cvtool.media.source import Source
from cvtool.records import Box, Finding, Label, Object

_LOSSLESS_FORMATS = ("PNG", "TIFF", "BMP", "PPM", "GIF")


class CropWriter(Writer):
    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            record, frame = result.record, result.frame
            if not frame or not record.findings:
                continue
            pixels = frame.pixels()
            suffix = ".png" if isinstance(frame, ImageFrame) and frame.format in _LOSSLESS_FORMATS else ".jpg"
            for number, found in enumerate(record.findings, 1):
                left, top, right, bottom = whole_pixels(_box_of(found, frame.size), frame.size)
                if right > left and bottom > top:
                    name = self.output.claim(piece_name(source, record, number, found.label), suffix)
                    with self.output.create(name) as file:
                        crop = Image.fromarray(pixels[top:bottom, left:right])
                        save_picture(file, suffix, crop, icc_profile=frame.colour_profile)


def _box_of(found: Finding, size: Size) -> Box:
    if isinstance(found, Label):
        return 0, 0, *size
    return found.box if isinstance(found, Object) else Patch.decode(found.mask).box
