"""Where a run's results go. Files appear whole, never on an input, and never share a name."""

import os
import re
import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, Stopped
from cvtool.formats import sidecar
from cvtool.formats.manifest import Manifest
from cvtool.media.source import STANDARD_STREAM, Source


@dataclass
class Names:
    """Below the output folder."""

    files: list[str] = field(default_factory=list)
    reserved: list[str] = field(default_factory=list)
    """Taken, though no file has them."""


class Output(ExitStack):
    """A folder, one file or standard output. One file appears when the `with` block ends well."""

    def __init__(
        self,
        path: str,
        is_folder: bool,
        overwrite: bool,
        is_input: Callable[[Path], bool],
        shard: str | None = None,
    ) -> None:
        super().__init__()
        self.folder = Path(path) if is_folder else None
        self.file = None if is_folder or path == STANDARD_STREAM else Path(path)
        place = self.folder or (self.file if self.file and not _is_special(self.file) else None)
        self.sidecar = sidecar.Sidecar(place, is_folder, shard) if place else None
        """None for a pipe or a device."""
        self.overwrite = overwrite
        self._is_input = is_input
        self._claimed: set[str] = set()
        self.is_continued = False
        """Whether the run takes up an earlier one, and so may replace what that wrote."""
        self.names = Names()
        """Taken since this was last replaced."""
        self.send: Callable[[bytes], None] = self.deliver
        """How writers write to `stream`. Whoever keeps account of the run steps in here."""
        self.note: Callable[[bytes], object] | None = None
        """Keeps what a writer needs to restore the current input in a later run."""
        self.outlasts_signal = False
        """For the lines made from a live stream, which only a signal ends and nobody can play again."""

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is Stopped and self.outlasts_signal:
            self.close()
        else:
            super().__exit__(kind, *details)

    def check_place(self) -> None:
        if self.file:
            _check_writable(self.file if _is_special(self.file) else self.file.resolve().parent)
        if self.folder:
            if self.folder.exists() and not self.folder.is_dir():
                raise CvtoolError(
                    f"{self.folder} is a file, but this format writes a folder; choose another output"
                )
            _check_writable(self.folder)

    def check(self, sources: Iterable[Source], ending: str = "") -> None:
        """Refuses, before any work, a run that would replace something it must not. See `Format.ending`."""
        self.check_place()
        if self.file:
            self.check_free(self.file)
        if self.folder and ending and self.folder.exists():
            for path in _namesakes(self.folder, sources, ending):
                self.check_free(path)

    def check_empty(self) -> None:
        """A data set is the whole of its folder, so anything else there would become part of it."""
        present = self.folder.iterdir() if self.folder and not self.overwrite and self.folder.is_dir() else ()
        if any(path.name != sidecar.SUFFIX for path in present):
            raise CvtoolError(f"{self.folder} is not empty; add --overwrite to write into it")

    def check_free(self, path: Path) -> None:
        if not path.exists() or _is_special(path):
            return
        if path.is_dir():
            raise CvtoolError(f"{path} is a folder, but this format writes a file; choose another output")
        name = self._name_of(path)
        if self._is_input(path):
            raise CvtoolError(f"{path} is an input and is never replaced; choose another output")
        if (self.folder or self.is_continued) and not self.manifest.owns(name, path):
            origin = "has changed since cvtool wrote it" if self.manifest.lists(name) else "is not cvtool's"
            raise CvtoolError(f"{path} {origin}, so it is not replaced; move it, or choose another output")
        if not (self.overwrite or self.is_continued):
            raise CvtoolError(f"{path} exists; add --overwrite to replace it")

    @property
    def owns_file(self) -> bool:
        assert self.file
        return self.manifest.owns(self._name_of(self.file), self.file)

    def adopt_file(self) -> None:
        """From now on, the one file as it is counts as cvtool's."""
        if self.file and self.file.is_file():
            with self.file.open("rb") as file:
                self.manifest.add(self._name_of(self.file), file)

    @cached_property
    def manifest(self) -> Manifest:
        assert self.sidecar
        return Manifest(self.sidecar.path)

    def strays(self, *subfolders: str) -> list[str]:
        """Files in `subfolders` that this run did not write."""
        assert self.folder
        if not (self.overwrite or self.is_continued):  # see `check_empty`
            return []
        found = (
            os.path.join(below, file)
            for name in subfolders
            for folder, _, files in os.walk(self.folder / name)
            for below in [os.path.relpath(folder, self.folder)]
            for file in files
            if "." in file
        )
        return [name for name in found if _folded(name) not in self._claimed]

    @cached_property
    def stream(self) -> BinaryIO:
        """The one file, or standard output."""
        return self.enter_context(self._create(self._name_of(self.file))) if self.file else sys.stdout.buffer

    def deliver(self, data: bytes) -> None:
        """The next program in a pipe sees it at once."""
        self.stream.write(data)
        if not self.sidecar or self.outlasts_signal:
            self.stream.flush()

    def claim(self, name: PurePath, suffix: str, is_file: bool = True) -> PurePath:
        """`name` with its suffix changed, or, if this run has used that, the nearest unused name.

        So a.jpg gives a.txt, and a.png after it gives a.png.txt.
        """
        if name.suffix.lower() == suffix:
            suffix = name.suffix
        claimed = name if name.suffix == suffix else name.with_name(name.stem + suffix)
        if _folded(claimed) in self._claimed:
            stems = chain([name.name] * (name.suffix != suffix), (f"{name.stem}~{n}" for n in count(2)))
            others = (name.with_name(stem + suffix) for stem in stems)
            claimed = next(free for free in others if _folded(free) not in self._claimed)
        self._take(claimed, is_file)
        return claimed

    def hold(self, names: Iterable[str]) -> None:
        """Keeps the names that an earlier run gave out from being given again."""
        self._claimed.update(map(_folded, names))

    def release(self, names: Iterable[str]) -> None:
        self._claimed.difference_update(map(_folded, names))

    def remove_unclaimed(self, names: Iterable[str]) -> None:
        """Those of the files that no result needs any more, if they are as cvtool wrote them."""
        for name in names:
            assert self.folder
            path = self.folder / name
            is_stale = _folded(name) not in self._claimed and path.is_file()
            if is_stale and self.manifest.owns(PurePath(name), path) and not self._is_input(path):
                path.unlink()

    def create(self, name: PurePath) -> AbstractContextManager[BinaryIO]:
        """A new file in the folder."""
        assert self.folder
        self._take(name)
        return self._create(name)

    def save(self, name: PurePath, content: bytes) -> None:
        """A continued run that has nothing new for the file leaves it alone, corrections included."""
        assert self.folder
        self._take(name)
        if not (self.is_continued and self.manifest.has_written(name, content, self.folder / name)):
            with self._create(name) as file:
                file.write(content)

    def create_for(self, source: Source, suffix: str) -> AbstractContextManager[BinaryIO]:
        """The file made from `source`: its own in the folder, or else the run's only output."""
        if self.folder:
            return self.create(self.claim(source.name, suffix))
        return self._create(self._name_of(self.file)) if self.file else nullcontext(sys.stdout.buffer)

    def _take(self, name: PurePath, is_file: bool = True) -> None:
        if (folded := _folded(name)) not in self._claimed:
            self._claimed.add(folded)
            (self.names.files if is_file else self.names.reserved).append(str(name))

    @contextmanager
    def _create(self, name: PurePath) -> Iterator[BinaryIO]:
        """Paths are text here, and a new name takes one look: a run may write a million small files."""
        path = os.path.join(self.folder, name) if self.folder else str(self.file)
        if not self.sidecar or os.path.lexists(path):
            self.check_free(Path(path))
            if not self.sidecar or _is_special(Path(path)):
                with open(path, "wb") as device:
                    yield device
                return
            path = os.path.realpath(path)
        with atomic_file(path, self.sidecar.owner) as file:
            yield file
            if self.sidecar.is_worth_keeping:
                self.manifest.add(name, file)
                if self.file:  # it holds the whole run, which a power cut must not take
                    os.fsync(file.fileno())

    def _name_of(self, path: Path) -> PurePath:
        return path.relative_to(self.folder or path.parent)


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


def _folded(name: PurePath | str) -> str:
    """Names that some file systems take for the same are treated as the same on all."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _is_special(path: Path) -> bool:
    """A device or named pipe, which is written to rather than replaced."""
    return path.exists() and not path.is_dir() and (not path.is_file() or str(path).startswith("/dev/std"))


def _check_writable(path: Path) -> None:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if (nearest != path and not nearest.is_dir()) or not os.access(nearest, os.W_OK):
        raise CvtoolError(f"cannot write to {nearest}; check its permissions, or choose another output")
