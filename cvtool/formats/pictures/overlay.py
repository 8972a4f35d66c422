"""Each input with its results drawn on it."""

from PIL import Image

from cvtool.formats.pictures.copies import CopyWriter
from cvtool.formats.pictures.drawing import draw_record
from cvtool.media.frame import Frame
from cvtool.records import Record


class OverlayWriter(CopyWriter):
    def render(self, record: Record, frame: Frame) -> Image.Image:
        return draw_record(frame.picture_to_change(), record)
