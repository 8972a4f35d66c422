"""One JSON record per frame."""

from cvtool.formats.jsonl import JsonlWriter
from cvtool.formats.motion.writer import MotionWriter, Settings
from cvtool.motion.extraction import Request


class FrameLinesWriter(JsonlWriter, MotionWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(mean=True)
