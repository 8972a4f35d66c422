"""One row per vector, and one for an input that failed."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cvtool.formats.motion.writer import MotionWriter, Settings, vectors_of
from cvtool.formats.output import Output
from cvtool.formats.text import csv_lines, csv_path
from cvtool.formats.writer import Result
from cvtool.media.source import Source
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.vectors import COLUMNS as VECTOR_COLUMNS

COLUMNS = ("path", "frame", "time", "type", "origin", *VECTOR_COLUMNS, "error")


class VectorRowsWriter(MotionWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(vectors=True)

    def __init__(self, output: Output, settings: Settings) -> None:
        super().__init__(output, settings)
        output.send(csv_lines([COLUMNS]))

    def write(self, source: Source, results: Iterator[Result]) -> None:
        self.draft.state = tuple  # nothing but its lines
        path = csv_path(source.path)
        for result in results:
            record, frame = result.record, result.frame
            if not isinstance(frame, MotionFrame):
                self.output.send(csv_lines([[path, *[None] * (len(COLUMNS) - 2), record.error]]))
            elif frame.motion.count:
                start = csv_lines([[path, record.frame, record.time, frame.motion.type, frame.motion.origin]])
                self.output.send(number_lines(start[:-1] + b",", vectors_of(frame).rows))


def number_lines(start: bytes, rows: NDArray[np.int16]) -> bytes:
    """A line for each row: `start`, then each number with a comma after it."""
    cells = np.empty((len(rows), rows.shape[1] + 1), "S8")
    cells[:, :-1] = _numerals().take(rows.view(np.uint16))
    cells[:, -1] = b"\n"
    numbers = cells.tobytes().translate(None, b"\0")
    return start + numbers.replace(b"\n", b"\n" + start, len(rows) - 1)


@cache
def _numerals() -> NDArray[np.bytes_]:
    """The text of every 16-bit number, by its bits, padded with NUL."""
    return np.strings.add(np.arange(1 << 16, dtype=np.uint16).view(np.int16).astype("S7"), b",")
