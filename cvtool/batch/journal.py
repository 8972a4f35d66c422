"""The journal: a line for each finished input, and stores that hold the bytes of its results.

A run appends to the journal and to a store of its own. When it ends, all results are in one new store, in
input order, and a journal that points there replaces the old. For a format made of lines that store is the
output itself, so a finished run keeps nothing twice.
"""

import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32
from msgspec import Struct

from cvtool.atomic import atomic_file
from cvtool.batch.inputs import Stamp
from cvtool.checksums import CHUNK
from cvtool.formats.line_log import LineLog, stored_name

FILE = "journal.jsonl"


class Span(Struct, array_like=True, gc=False):
    store: str
    offset: int
    length: int = 0
    crc: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.length


class Entry(Struct, tag="input", omit_defaults=True, gc=False):
    """Names are as `storable` gives them."""

    path: str
    place: str
    """Its absolute path."""
    stamp: Stamp | None
    """None if it changed while it was read."""
    span: Span | None = None
    files: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()
    failed_in: str | None = None
    """The run in which it failed."""
    has_results: bool = True
    is_outdated: bool = False
    """From before an --overwrite. It only tells which files to remove when the input is done again."""

    @property
    def names(self) -> list[str]:
        return list(map(stored_name, self.files + self.reserved))


class Begin(Struct, tag="begin"):
    """Until an `End` follows, the output may lack something."""


class End(Struct, tag="end"):
    size: int
    """Of the store that the entries before it point to."""
    files: tuple[str, ...] = ()
    """Those about all inputs together."""


Line = Entry | Begin | End


class Journal:
    def __init__(self, folder: Path, output: Path | None) -> None:
        """`output` is the file that stands in for a store that is not in `folder`."""
        self._folder, self._output = folder, output
        self.log = LineLog[Line](folder / FILE, Line)
        self._stores: dict[str, BinaryIO | None] = {}

    @cached_property
    def lines(self) -> list[Line]:
        return list(self.log)

    @property
    def entries(self) -> list[Entry]:
        return [line for line in self.lines if isinstance(line, Entry)]

    @property
    def end(self) -> End | None:
        """Of the last run that had one."""
        return next((line for line in self.lines if isinstance(line, End)), None)

    def chunks(self, span: Span) -> Iterator[bytes]:
        if span.store not in self._stores:
            path = self._folder / span.store if (self._folder / span.store).exists() else self._output
            self._stores[span.store] = path.open("rb") if path and path.exists() else None
        if store := self._stores[span.store]:
            yield from chunks_of(store, span)

    def is_whole(self, entry: Entry) -> bool:
        """A power cut can leave a line whose bytes never reached the disk."""
        return entry.span is None or self.holds(entry.span)

    def holds(self, span: Span) -> bool:
        return _matches(self.chunks(span), span)

    def is_output_only_torn(self) -> bool:
        """Whether the output differs from what was written by no more than a broken end."""
        assert self._output
        if (end := self.end) is None:
            return False
        written = self.lines[: self.lines.index(end)]
        spans = [line.span for line in written if isinstance(line, Entry) and line.span]
        with self._output.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if not all(_matches(chunks_of(file, span), span) for span in spans if span.end <= size):
                return False
            is_inside_an_input = any(span.offset < size < span.end for span in spans)
            file.seek(size - 1 if is_inside_an_input else end.size)
            return not file.readline().endswith(b"\n")

    def put_output_in_its_store(self) -> None:
        """Before the output is replaced."""
        span = next((entry.span for entry in self.entries if entry.span), None)
        if span and self._output and self._output.exists() and not (self._folder / span.store).exists():
            try:
                os.link(self._output.resolve(), self._folder / span.store)
            except OSError:
                with self._output.open("rb") as output, atomic_file(self._folder / span.store) as store:
                    shutil.copyfileobj(output, store, CHUNK)


def chunks_of(store: BinaryIO, span: Span) -> Iterator[bytes]:
    for offset in range(span.offset, span.end, CHUNK):
        yield os.pread(store.fileno(), min(CHUNK, span.end - offset), offset)


def _matches(chunks: Iterator[bytes], span: Span) -> bool:
    crc = length = 0
    for chunk in chunks:
        crc, length = crc32(chunk, crc), length + len(chunk)
    return (crc, length) == (span.crc, span.length)
