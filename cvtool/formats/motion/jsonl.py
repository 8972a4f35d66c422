"""One JSON record per frame."""

from collections.abc import Iterator

from cvtool.formats.jsonl import JsonlWriter
from cvtool.formats.motion.writer import MotionWriter, Settings
from cvtool.formats.writer import Result
from cvtool.media.source import Source
from cvtool.motion.extraction import Request


class FrameLinesWriter(JsonlWriter, MotionWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(mean=True)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        self.draft.state = tuple  # nothing but its lines
        super().write(source, results)
