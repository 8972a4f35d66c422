"""Each input with its results drawn on it."""

from cvtool.formats.pictures.copies import CopyWriter
from cvtool.formats.pictures.drawing import draw_record
from cvtool.media.frame import Frame, Pixels
from cvtool.records import Record


class OverlayWriter(CopyWriter):
    def render(self, record: Record, frame: Frame) -> Pixels:
        return draw_record(frame.pixels(), record)
