"""Keeps users' text as text, in spreadsheets and on terminals."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return os.fsencode(lines.getvalue())


def csv_path(file: str) -> str:
    """A name that would start a formula gets "./" instead of an apostrophe, so that it still opens."""
    return f"./{file}" if file != "-" and file.startswith(_FORMULA_STARTS) else file


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal spelled out."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def _inert(cell: str) -> str:
    return f"'{cell}" if cell != "-" and cell.startswith(_FORMULA_STARTS) else cell
