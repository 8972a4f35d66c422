"""From what the command line names to the inputs of a run, and the names of their results."""

import hashlib
import os
import stat
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

import msgspec

from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from cvtool.media.source import STANDARD_STREAM, Source, is_pipe
from cvtool.media.walk import walk
from cvtool.memory_file import memory_file
from cvtool.records import Record

SUFFIXES_OF = {"images": IMAGE_SUFFIXES, "videos": VIDEO_SUFFIXES, None: IMAGE_SUFFIXES | VIDEO_SUFFIXES}
_LONGEST_NAME = 1 << 16


Stamp = tuple[int, ...]


class FileList:
    def __init__(self, path: str, separator: bytes) -> None:
        self.path, self.separator = path, separator
        self.is_piped = is_pipe(path)
        self._heard: BinaryIO | None = None

    def remember(self) -> None:
        """From now on a pipe can be read again, also by each process that this one forks."""
        if self.is_piped:
            self._heard, self._pipe = memory_file(), self._open()

    def __iter__(self) -> Iterator[str]:
        """Each name as soon as it has arrived."""
        try:
            rest = b""
            for chunk in self._chunks():
                *names, rest = (rest + chunk).split(self.separator)
                yield from self._decoded(names)
                if len(rest) > _LONGEST_NAME:
                    raise UsageError(
                        f"{self.path} is not a list of names with that separator; "
                        "use --files-from for lines, --files0-from for NUL"
                    )
            yield from self._decoded([rest])
        except OSError as error:
            raise CvtoolError(f"cannot read the list {self.path}: {reason(error)}") from error

    def _chunks(self) -> Iterator[bytes]:
        if heard := self._heard:
            heard.seek(0)
            yield from iter(lambda: heard.read(_LONGEST_NAME), b"")
        with nullcontext(self._pipe) if heard else self._open() as file:
            while chunk := file.read(_LONGEST_NAME):
                if heard:
                    heard.write(chunk)
                yield chunk

    def _open(self) -> BinaryIO:
        # Not sys.stdin itself: the interpreter cannot exit while a thread waits on that.
        return open(os.dup(sys.stdin.fileno()) if self.path == STANDARD_STREAM else self.path, "rb", 0)

    def _decoded(self, names: Iterable[bytes]) -> Iterator[str]:
        for name in names:
            if self.separator == b"\n":
                if b"\0" in name:
                    raise UsageError(f"{self.path} holds NUL bytes: use --files0-from, or save it as UTF-8")
                name = name.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\r")
                if name != name.strip() and not os.path.lexists(name):  # padded by whoever typed the list
                    name = name.strip()
            if name.strip():
                yield os.fsdecode(b"./-" if name == b"-" else name)


class Shard(NamedTuple):
    number: int
    of: int

    def holds(self, name: str) -> bool:
        """Decided by the name alone. Names whose results could collide, as a.jpg and A.png, stay together."""
        stem = os.fsencode(os.path.splitext(name)[0].casefold())
        return int.from_bytes(hashlib.blake2b(stem, digest_size=8).digest()) % self.of == self.number


@dataclass
class Inputs:
    named: Sequence[str] = ()
    lists: Sequence[FileList] = ()
    only: str | None = None
    exclude: Sequence[str] = ()
    outputs: set[Path] = field(default_factory=set)
    """The run's own files and folders, resolved. Passed over when a folder is searched."""
    shard: Shard | None = None

    def __iter__(self) -> Iterator[Source]:
        yield from self.foreseeable()
        for path in chain.from_iterable(names for names in self.lists if names.is_piped):
            for found, problem in self._expand(path, self.shard):
                yield self._checked_on_arrival(self.source(found, problem))

    def foreseeable(self) -> Iterator[Source]:
        """The inputs that can be listed ahead of the run: all but those that come down a pipe."""
        return starmap(self.source, self._foreseeable_paths(self.shard))

    @property
    def can_be_read_again(self) -> bool:
        return STANDARD_STREAM not in self.named

    def stamp(self, path: str) -> Stamp | None:
        """Changes when the input does. None if it is missing, or is no file."""
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None

    def countable(self) -> Iterator[Source] | None:
        """All inputs, if they can be listed ahead of the run."""
        return None if any(names.is_piped for names in self.lists) else self.foreseeable()

    @property
    def is_single_file(self) -> bool:
        return len(self.named) == 1 and not self.lists and not os.path.isdir(self.named[0])

    @property
    def are_all_missing(self) -> bool:
        return not self.lists and all(map(_is_missing, self.named))

    def includes(self, file: Path) -> bool:
        """Whether the existing `file` is an input, by whatever link or spelling."""
        return _identity(file) in self._identities

    def source(self, path: str, problem: str | None = None) -> Source:
        if path == STANDARD_STREAM:
            return Source(path, PurePath("stdin"), problem)
        whole, root = os.path.abspath(path) + os.sep, os.path.join(self.root, "")
        return Source(path, PurePath(whole.removeprefix(root).lstrip(os.sep)), problem)

    @cached_property
    def root(self) -> str:
        """Results mirror the tree below this folder: the deepest one that holds every input.

        A list is read as it arrives, so its names are taken from the working directory.
        """
        places = [os.path.abspath(path) for path in self.named if path != STANDARD_STREAM]
        folders = [place if os.path.isdir(place) else os.path.dirname(place) for place in places]
        return os.getcwd() if self.lists or not folders else os.path.commonpath(folders)

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        paths = [names.path for names in self.lists] + [path for path, _ in self._foreseeable_paths(None)]
        return {_identity(0 if path == STANDARD_STREAM else path) for path in paths} - {None}

    def _checked_on_arrival(self, source: Source) -> Source:
        """An input that was not known at the start may lie where the output goes."""
        if any(Path(os.path.realpath(source.path)).is_relative_to(output) for output in self.outputs):
            raise CvtoolError(f"the input {source.path} lies where the output goes; choose another output")
        return source

    def _foreseeable_paths(self, shard: Shard | None) -> Iterator[tuple[str, str | None]]:
        for path in chain(self.named, *(names for names in self.lists if not names.is_piped)):
            yield from self._expand(path, shard)

    def _expand(self, path: str, shard: Shard | None) -> Iterator[tuple[str, str | None]]:
        if path == STANDARD_STREAM or not os.path.isdir(path):
            if not shard or shard.holds(os.path.normpath(path)):
                yield path, None
            return
        for found, problem in walk(path, SUFFIXES_OF[self.only], self._is_excluded, self.outputs):
            # By its place in the folder, which each machine may have mounted somewhere else.
            if not shard or shard.holds(found[len(path) :].lstrip(os.sep)):
                yield found, problem

    def _is_excluded(self, relative: str) -> bool:
        if not self.exclude:
            return False
        name = relative.rpartition("/")[2]
        patterns = (pattern.removesuffix("/") for pattern in self.exclude)
        return any(fnmatchcase(relative, pattern) or fnmatchcase(name, pattern) for pattern in patterns)


@dataclass
class DescribedInputs(Inputs):
    """The pictures that some labels are about. `named` holds the labels' own file or folder."""

    pictures: Sequence[str] = ()
    folder: str | None = None
    records: Mapping[str, list[Record]] = field(default_factory=dict)
    """By picture, unless they are still to come."""

    def _foreseeable_paths(self, shard: Shard | None) -> Iterator[tuple[str, str | None]]:
        return ((path, None) for path in self.pictures if not shard or shard.holds(os.path.normpath(path)))

    @property
    def can_be_read_again(self) -> bool:
        return bool(self.records)

    def stamp(self, path: str) -> Stamp | None:
        picture = super().stamp(path)
        return picture and (*picture, zlib.crc32(msgspec.json.encode(self.records.get(path))))

    def countable(self) -> Iterator[Source] | None:
        return self.foreseeable() if self.pictures else None

    @property
    def is_single_file(self) -> bool:
        return len(self.pictures) == 1

    def includes(self, file: Path) -> bool:
        is_among_labels = any(file.resolve().is_relative_to(os.path.realpath(path)) for path in self.named)
        return is_among_labels or super().includes(file)

    @cached_property
    def root(self) -> str:
        folders = {os.path.dirname(os.path.abspath(path)) for path in self.pictures}
        return os.path.abspath(self.folder or os.path.commonpath(folders or [os.curdir]))


def without(sources: Iterable[Source], done: Counter[str]) -> Iterator[Source]:
    """By name, not by number: a folder may have changed since those were done."""
    for source in sources:
        if done[source.path]:
            done[source.path] -= 1
        else:
            yield source


def _is_missing(path: str) -> bool:
    """Rather than out of reach."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError) and path != STANDARD_STREAM
    return False


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
