"""Which files of an output cvtool wrote, so that nobody else's are ever replaced."""

import os
from functools import cached_property
from pathlib import Path, PurePath
from typing import BinaryIO

from isal.isal_zlib import crc32
from msgspec import Struct

from cvtool.checksums import checksum
from cvtool.formats.line_log import LineLog, storable

FILE = "files.jsonl"


class _Written(Struct, gc=False):
    name: str
    size: int
    mtime: int
    crc: int


class Manifest:
    def __init__(self, sidecar: Path) -> None:
        self._log = LineLog[_Written](sidecar / FILE, _Written)

    def add(self, name: PurePath, file: BinaryIO) -> None:
        """Called before `file` takes its name, so that no kill leaves a file that is not listed."""
        file.flush()
        status = os.fstat(file.fileno())
        written = _Written(storable(str(name)), status.st_size, status.st_mtime_ns, checksum(file))
        self._versions.setdefault(written.name, []).append(written)
        self._log.append(written)

    def lists(self, name: PurePath) -> bool:
        return storable(str(name)) in self._versions

    def owns(self, name: PurePath, path: Path) -> bool:
        """Whether the file at `path` is as cvtool once wrote it."""
        status = path.stat()
        alike = [each for each in self._versions.get(storable(str(name)), ()) if each.size == status.st_size]
        if not alike or any(each.mtime == status.st_mtime_ns for each in alike):
            return bool(alike)
        with path.open("rb") as file:  # a copy has another time
            return checksum(file) in {each.crc for each in alike}

    def has_written(self, name: PurePath, content: bytes, path: Path) -> bool:
        """Whether the file at `path` is that content, or somebody's correction of it."""
        if not self.lists(name) or not path.exists():
            return False
        *older, latest = self._versions[storable(str(name))]
        status = path.stat()
        is_older = any((each.size, each.mtime) == (status.st_size, status.st_mtime_ns) for each in older)
        return (latest.size, latest.crc) == (len(content), crc32(content)) and not is_older

    @cached_property
    def _versions(self) -> dict[str, list[_Written]]:
        versions: dict[str, list[_Written]] = {}
        for written in self._log:
            versions.setdefault(written.name, []).append(written)
        return versions
