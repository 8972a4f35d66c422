"""From what the command line names to the inputs of a run, and the names of their results."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePath

from cvtool.batch.walk import walk
from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from cvtool.media.source import STANDARD_STREAM, Source

SUFFIXES_OF = {"images": IMAGE_SUFFIXES, "videos": VIDEO_SUFFIXES, None: IMAGE_SUFFIXES | VIDEO_SUFFIXES}
_LONGEST_NAME = 1 << 16


@dataclass(frozen=True)
class FileList:
    path: str
    separator: bytes

    @property
    def is_piped(self) -> bool:
        return self.path == STANDARD_STREAM or (os.path.exists(self.path) and not os.path.isfile(self.path))

    def __iter__(self) -> Iterator[str]:
        """Each name as soon as it has arrived."""
        # Not sys.stdin itself: the interpreter cannot exit while a thread waits on that.
        place = os.dup(sys.stdin.fileno()) if self.path == STANDARD_STREAM else self.path
        try:
            with open(place, "rb") as file:
                rest = b""
                while chunk := file.read1():
                    *names, rest = (rest + chunk).split(self.separator)
                    yield from self._decoded(names)
                    if len(rest) > _LONGEST_NAME:
                        raise UsageError(f"{self.path} is not a list of names with that separator")
                yield from self._decoded([rest])
        except OSError as error:
            raise CvtoolError(f"cannot read the list {self.path}: {reason(error)}") from error

    def _decoded(self, names: Iterable[bytes]) -> Iterator[str]:
        for name in names:
            if self.separator == b"\n":
                if b"\0" in name:
                    raise UsageError(f"{self.path} holds NUL bytes: use --files0-from, or save it as UTF-8")
                name = name.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\r")
            if name.strip():
                yield os.fsdecode(b"./-" if name == b"-" else name)


@dataclass
class Inputs:
    named: Sequence[str] = ()
    lists: Sequence[FileList] = ()
    only: str | None = None
    exclude: Sequence[str] = ()
    outputs: set[Path] = field(default_factory=set)
    """The run's own files and folders, resolved. Passed over when a folder is searched."""

    def __iter__(self) -> Iterator[Source]:
        yield from self.foreseeable()
        for path in chain.from_iterable(names for names in self.lists if names.is_piped):
            for source in self._expand(path):
                yield self._checked_on_arrival(source)

    def foreseeable(self) -> Iterator[Source]:
        """The inputs that can be listed ahead of the run: all but those that come down a pipe."""
        for path in chain(self.named, *(names for names in self.lists if not names.is_piped)):
            yield from self._expand(path)

    def countable(self) -> Iterator[Source] | None:
        """All inputs, if they can be listed ahead of the run."""
        return None if any(names.is_piped for names in self.lists) else self.foreseeable()

    @property
    def is_single_file(self) -> bool:
        return len(self.named) == 1 and not self.lists and not os.path.isdir(self.named[0])

    def includes(self, file: Path) -> bool:
        """Whether the existing `file` is an input, by whatever link or spelling."""
        return _identity(file) in self._identities

    def source(self, path: str, problem: str | None = None) -> Source:
        if path == STANDARD_STREAM:
            return Source(path, PurePath("stdin"), problem)
        whole = PurePath(os.path.abspath(path))
        root = self._root if whole.is_relative_to(self._root) else whole.anchor
        return Source(path, whole.relative_to(root), problem)

    @cached_property
    def _root(self) -> str:
        """Results mirror the tree below this folder: the deepest one that holds every input.

        A list is read as it arrives, so its names are taken from the working directory.
        """
        places = [os.path.abspath(path) for path in self.named if path != STANDARD_STREAM]
        folders = [place if os.path.isdir(place) else os.path.dirname(place) for place in places]
        return os.getcwd() if self.lists or not folders else os.path.commonpath(folders)

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        paths = [names.path for names in self.lists] + [source.path for source in self.foreseeable()]
        return {_identity(0 if path == STANDARD_STREAM else path) for path in paths} - {None}

    def _checked_on_arrival(self, source: Source) -> Source:
        """An input that was not known at the start may lie where the output goes."""
        if any(Path(os.path.realpath(source.path)).is_relative_to(output) for output in self.outputs):
            raise CvtoolError(f"the input {source.path} lies where the output goes; choose another output")
        return source

    def _expand(self, path: str) -> Iterator[Source]:
        if path == STANDARD_STREAM or not os.path.isdir(path):
            yield self.source(path)
            return
        for found, problem in walk(path, SUFFIXES_OF[self.only], self._is_excluded, self.outputs):
            yield self.source(found, problem)

    def _is_excluded(self, relative: str) -> bool:
        name = relative.rpartition("/")[2]
        patterns = (pattern.removesuffix("/") for pattern in self.exclude)
        return any(fnmatchcase(relative, pattern) or fnmatchcase(name, pattern) for pattern in patterns)


@dataclass
class DescribedInputs(Inputs):
    """The pictures that some labels are about. `named` holds the labels' own file or folder."""

    pictures: Sequence[str] = ()
    root: str | None = None

    def foreseeable(self) -> Iterator[Source]:
        return map(self.source, self.pictures)

    def countable(self) -> Iterator[Source] | None:
        return self.foreseeable() if self.pictures else None

    @property
    def is_single_file(self) -> bool:
        return len(self.pictures) == 1

    def includes(self, file: Path) -> bool:
        is_among_labels = any(file.resolve().is_relative_to(os.path.realpath(path)) for path in self.named)
        return is_among_labels or super().includes(file)

    @cached_property
    def _root(self) -> str:
        folders = {os.path.dirname(os.path.abspath(path)) for path in self.pictures}
        return os.path.abspath(self.root or os.path.commonpath(folders or [os.curdir]))


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
