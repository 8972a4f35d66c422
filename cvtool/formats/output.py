"""Where a run's results go. Files appear whole, never on an input, and never share a name."""

import os
import re
import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, Stopped
from cvtool.media.source import STANDARD_STREAM, Source


class Output(ExitStack):
    """A folder, one file or standard output. One file appears when the `with` block ends well."""

    def __init__(self, path: str, is_folder: bool, overwrite: bool, is_input: Callable[[Path], bool]) -> None:
        super().__init__()
        self.folder = Path(path) if is_folder else None
        self.file = None if is_folder or path == STANDARD_STREAM else Path(path)
        self._overwrite = overwrite
        self._is_input = is_input
        self._claimed: set[str] = set()
        self.outlasts_signal = False
        """For the lines made from a live stream, which only a signal ends and nobody can play again."""

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is Stopped and self.outlasts_signal:
            self.close()
        else:
            super().__exit__(kind, *details)

    def check(self, sources: Iterable[Source], ending: str = "") -> None:
        """Refuses, before any work, a run that would replace something it must not. See `Format.ending`."""
        if self.file:
            self._check_free(self.file)
            _check_writable(self.file if _is_special(self.file) else self.file.parent)
        if self.folder:
            if self.folder.exists() and not self.folder.is_dir():
                raise CvtoolError(f"{self.folder} is a file, but this format writes a folder")
            _check_writable(self.folder)
            if ending and self.folder.exists():
                for path in _namesakes(self.folder, sources, ending):
                    self._check_free(path)

    def check_empty(self) -> None:
        """A data set is the whole of its folder, so anything else there would become part of it."""
        if self.folder and not self._overwrite and self.folder.is_dir() and any(self.folder.iterdir()):
            raise CvtoolError(f"{self.folder} is not empty; add --overwrite to write into it")

    def strays(self, *subfolders: str) -> list[str]:
        """Files in `subfolders` that this run did not write."""
        assert self.folder
        found = (path for name in subfolders for path in (self.folder / name).rglob("*.*"))
        names = (path.relative_to(self.folder) for path in found)
        return [str(name) for name in names if _folded(name) not in self._claimed]

    @cached_property
    def stream(self) -> BinaryIO:
        """The one file, or standard output."""
        return self.enter_context(self._create(self.file)) if self.file else sys.stdout.buffer

    def send(self, data: bytes) -> None:
        """Writes to `stream` and flushes, so that the next program in a pipe sees it at once."""
        self.stream.write(data)
        self.stream.flush()

    def claim(self, name: PurePath, suffix: str) -> PurePath:
        """`name` with its suffix changed, or, if this run has used that, the nearest unused name.

        So a.jpg gives a.txt, and a.png after it gives a.png.txt.
        """
        if name.suffix.lower() == suffix:
            suffix = name.suffix
        numbered = (f"{name.stem}~{number}" for number in count(2))
        stems = chain([name.stem], [name.name] * (name.suffix != suffix), numbered)
        candidates = (name.with_name(stem + suffix) for stem in stems)
        claimed = next(free for free in candidates if _folded(free) not in self._claimed)
        self._claimed.add(_folded(claimed))
        return claimed

    def create(self, name: PurePath) -> AbstractContextManager[BinaryIO]:
        """A new file in the folder."""
        assert self.folder
        self._claimed.add(_folded(name))
        return self._create(self.folder / name)

    def create_for(self, source: Source, suffix: str) -> AbstractContextManager[BinaryIO]:
        """The file made from `source`: its own in the folder, or else the run's only output."""
        if self.folder:
            return self.create(self.claim(source.name, suffix))
        return self._create(self.file) if self.file else nullcontext(sys.stdout.buffer)

    @contextmanager
    def _create(self, path: Path) -> Iterator[BinaryIO]:
        self._check_free(path)
        with path.open("wb") if _is_special(path) else atomic_file(path.resolve()) as file:
            yield file

    def _check_free(self, path: Path) -> None:
        if not path.exists() or _is_special(path):
            return
        if path.is_dir():
            raise CvtoolError(f"{path} is a folder, but this format writes a file")
        if self._is_input(path):
            raise CvtoolError(f"{path} is an input and is never replaced; choose another output")
        if not self._overwrite:
            raise CvtoolError(f"{path} exists; add --overwrite to replace it")


def _namesakes(folder: Path, sources: Iterable[Source], ending: str) -> Iterator[Path]:
    """Files in `folder` whose names an input's results may get. Exactly which is not known yet."""
    parent, names = None, list[str]()
    for source in sources:
        if parent != folder / source.name.parent:
            parent = folder / source.name.parent
            names = sorted(os.listdir(parent)) if parent.is_dir() else []
        stem = source.name.stem
        for first, last in ("./", "_`"):  # a stem is followed by a dot or an underscore
            for name in names[bisect_left(names, stem + first) : bisect_left(names, stem + last)]:
                if re.fullmatch(ending, name[len(stem) :], re.IGNORECASE) and (parent / name).is_file():
                    yield parent / name


def _folded(name: PurePath) -> str:
    """Names that some file systems take for the same are treated as the same on all."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _is_special(path: Path) -> bool:
    """A device or named pipe, which is written to rather than replaced."""
    return path.exists() and not path.is_dir() and (not path.is_file() or str(path).startswith("/dev/std"))


def _check_writable(path: Path) -> None:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if (nearest != path and not nearest.is_dir()) or not os.access(nearest, os.W_OK):
        raise CvtoolError(f"cannot write to {nearest}")
