"""One JSON record per line."""

from collections.abc import Iterator

import msgspec

from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source


class JsonlWriter(Writer):
    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            self.output.send(msgspec.json.encode(result.record) + b"\n")
