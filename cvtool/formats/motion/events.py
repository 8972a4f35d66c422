"""One JSON line per stretch of movement, and one for an input that failed."""

from collections.abc import Iterator

import msgspec

from cvtool.errors import InputError
from cvtool.formats.motion.writer import MotionWriter, Settings, field_of
from cvtool.formats.writer import Result
from cvtool.media.frame import Size
from cvtool.media.source import Source
from cvtool.motion.events import Event, EventFinder, Memory
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.field import MACROBLOCK
from cvtool.motion.grid import Grid
from cvtool.motion.records import EventRecord
from cvtool.records import PathRecord, Record


class EventsWriter(MotionWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(block=MACROBLOCK)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        finder = failure = None
        try:
            for result in results:
                frame = result.frame
                if isinstance(frame, MotionFrame):
                    finder = finder or self._finder(source, frame)
                    self._send_event(source, finder.add(frame.time, field_of(frame, finder.grid)))
                else:
                    failure = result.record
        finally:  # a live stream ends by a signal
            if finder:
                self._send_event(source, finder.finish())
        if failure:
            self._send(failure)

    def _finder(self, source: Source, first: MotionFrame) -> EventFinder:
        size, memory = self.draft.restored(tuple[Size, Memory]) or (first.size, None)
        try:
            finder = EventFinder(Grid(size, MACROBLOCK), self.settings.rules)
        except InputError as error:
            self._send(Record.about(source.path, error=str(error)))
            raise
        if memory:
            finder.recall(memory)
        self.draft.state = lambda: (size, finder.memory)
        return finder

    def _send_event(self, source: Source, event: Event | None) -> None:
        if event:
            times = {name: round(getattr(event, name), 6) for name in ("start", "end", "peak_time")}
            self._send(EventRecord.about(source.path, **times, peak=round(event.peak, 2), box=event.box))

    def _send(self, record: PathRecord) -> None:
        self.output.send(msgspec.json.encode(record) + b"\n")
