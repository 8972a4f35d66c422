"""One JSON record per frame."""

from cvtool.formats.jsonl import JsonlWriter
from cvtool.formats.motion.writer import MotionWriter
from cvtool.motion.extraction import Request


class FrameLinesWriter(JsonlWriter, MotionWriter):
    request = Request(mean=True)
