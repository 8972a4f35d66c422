"""Each video with its motion drawn on it."""

from cvtool.formats.motion.drawing import draw_arrows, draw_colours
from cvtool.formats.motion.writer import MotionWriter, Settings, field_of
from cvtool.formats.pictures.copies import CopyWriter
from cvtool.media.frame import Frame, Pixels
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.grid import Grid, block_for
from cvtool.records import Record

_STYLES = {"arrows": draw_arrows, "wheel": draw_colours}


class MotionOverlayWriter(CopyWriter, MotionWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(block=block_for(settings.cell), pixels=True)

    def render(self, record: Record, frame: Frame) -> Pixels:
        assert isinstance(frame, MotionFrame)
        cell = self.settings.cell
        return _STYLES[self.settings.style](frame.pixels(), field_of(frame, Grid(frame.size, cell)), cell)
