"""The names of the inputs in which something was found, for xargs."""

import os
from collections.abc import Iterator

from cvtool.errors import InputError
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import Record


class PathsWriter(Writer):
    terminator = b"\n"

    def write(self, source: Source, results: Iterator[Result]) -> None:
        if not any(_holds_something(result.record) for result in results):
            return
        # The next program would take a leading dash for an option, and a newline for two names.
        name = os.fsencode(
            f"./{source.path}" if source.path.startswith("-") and source.path != "-" else source.path
        )
        if self.terminator in name:
            raise InputError("has a result, but its name holds a newline; use --to paths0")
        self.output.send(name + self.terminator)


class NulPathsWriter(PathsWriter):
    terminator = b"\0"


def _holds_something(record: Record) -> bool:
    """A stretch of time that no model was asked about is an event of `mvextract`."""
    return bool(record.findings) or (record.start is not None and record.labels is None)
