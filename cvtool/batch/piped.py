"""What a run has sent down a pipe, so that after a crash the next process sends only the rest."""

import ctypes
import mmap
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from cvtool.batch.inputs import without
from cvtool.batch.run import Outcome
from cvtool.formats.output import Output
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.memory_file import memory_file

_BEGUN, _DONE, _FAILED = b"B", b"D", b"F"


class PipedLines:
    """Made before the first fork."""

    def __init__(self) -> None:
        self.events = memory_file()
        self.sends = ctypes.c_int64.from_buffer(mmap.mmap(-1, 8))
        """Of the latest input."""
        self.cut_off: bytes | None = None
        self.failures = 0

    def pending(self, sources: Iterable[Source]) -> Iterator[Source]:
        done = Counter[str]()
        self.events.seek(0)
        for event in self.events.read().split(b"\0")[:-1]:
            if event.startswith(_BEGUN):
                self.cut_off = event[1:]
            else:
                done[os.fsdecode(self.cut_off or b"")] += 1
                self.cut_off, self.failures = None, self.failures + (event == _FAILED)
        return without(sources, done)


class PipedLinesWriter(Writer):
    def __init__(
        self, output: Output, make_writer: Callable[[], Writer], lines: PipedLines, is_restart: bool
    ) -> None:
        self._lines, self._to_drop = lines, 0
        if is_restart:
            output.send = lambda header: None
        self._writer = make_writer()
        super().__init__(output, self._writer.classes)
        output.send = self._send

    def write(self, source: Source, results: Iterator[Result]) -> None:
        lines, name = self._lines, os.fsencode(source.path)
        if name != lines.cut_off or source.problem:
            lines.sends.value = 0
        lines.cut_off, self._to_drop = None, lines.sends.value
        lines.events.write(_BEGUN + name + b"\0")
        with Outcome(
            lambda outcome: lines.events.write((_FAILED if outcome.failed else _DONE) + b"\0")
        ) as seen:
            self._writer.write(source, seen.of(results))

    def _send(self, data: bytes) -> None:
        if self._to_drop:
            self._to_drop -= 1
        else:
            self.output.deliver(data)
            self._lines.sends.value += 1
