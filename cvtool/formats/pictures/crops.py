"""One picture per object: the inside of its box."""

from collections.abc import Iterator

from PIL import Image

from cvtool.formats.pictures.pieces import PieceWriter
from cvtool.masks import Patch, whole_pixels
from cvtool.media.frame import Frame, Size
from cvtool.media.image import ImageFrame
from cvtool.records import Box, Finding, Label, Object, Record

_LOSSLESS_FORMATS = ("PNG", "TIFF", "BMP", "PPM", "GIF")


class CropWriter(PieceWriter):
    def suffix(self, frame: Frame) -> str:
        return ".png" if isinstance(frame, ImageFrame) and frame.format in _LOSSLESS_FORMATS else ".jpg"

    def pieces(self, record: Record, picture: Image.Image) -> Iterator[Image.Image | None]:
        for found in record.findings:
            left, top, right, bottom = box = whole_pixels(_box_of(found, picture.size), picture.size)
            yield picture.crop(box) if right > left and bottom > top else None


def _box_of(found: Finding, size: Size) -> Box:
    if isinstance(found, Label):
        return 0, 0, *size
    return found.box if isinstance(found, Object) else Patch.decode(found.mask).box
