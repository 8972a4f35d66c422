"""A file of JSON lines that only grows, and so survives a kill at any moment."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec

Line = TypeVar("Line")


class LineLog(Generic[Line]):
    def __init__(self, path: Path, line_type: Any) -> None:
        self.path = path
        self._decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(line_type)
        self._file: BinaryIO | None = None

    def __iter__(self) -> Iterator[Line]:
        """Cuts off a torn end, so a log must be read through before it is added to."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            whole = 0
            for text in file:
                try:
                    line = self._decoder.decode(text[:-1])  # without its newline, it loses a bracket
                except (msgspec.DecodeError, UnicodeError):
                    os.truncate(self.path, whole)
                    return
                whole += len(text)
                yield line

    def append(self, line: Line) -> None:
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab")
        self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def remove(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)


def storable(name: str) -> str:
    """A file name as text that JSON can hold, whatever its bytes. ASCII stays as it is."""
    return name if name.isascii() else os.fsencode(name).decode("latin-1")


def stored_name(text: str) -> str:
    """Undoes `storable`."""
    return text if text.isascii() else os.fsdecode(text.encode("latin-1"))
