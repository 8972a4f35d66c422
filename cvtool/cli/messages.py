"""Lines on standard error that always show."""

import logging
import sys

from cvtool.formats.text import printable


def complain(message: str) -> None:
    print(f"cvtool: {printable(message)}", file=sys.stderr, flush=True)


class WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())
