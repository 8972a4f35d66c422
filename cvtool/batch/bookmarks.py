"""How far `mvextract` has come in a video, so that a long one that was broken off does not start over.

Every few seconds, between two segments, the reader's place and the writer's state go to a small file. The
results so far are not copied: lines are in the journal's store, and other formats build theirs beside it.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain
from pathlib import Path

import msgspec

from cvtool.atomic import atomic_file, partial_name
from cvtool.batch.frame_memo import BOOKMARK, FrameMemo
from cvtool.batch.journal import Journal, Span
from cvtool.formats.motion.writer import Draft, MotionWriter
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.motion.extraction import MotionFrame, Place

SECONDS_APART = 5.0


class _Bookmark(msgspec.Struct):
    place: Place
    lines: Span
    files: dict[str, int]
    """What the writer had in the folder, and the least size of each."""
    state: bytes


class Bookmarks:
    def __init__(self) -> None:
        self.memo: FrameMemo | None = None
        """Set by a run that keeps a journal."""
        self._found: dict[str, _Bookmark] = {}

    def start_of(self, source: Source) -> Place | None:
        """Asked before the video is read."""
        if (folder := self.folder_of(source)) and folder in self._left_earlier:
            self._left_earlier.remove(folder)
            with suppress(OSError, ValueError, msgspec.DecodeError):
                content = (folder / BOOKMARK).read_bytes()
                mark = msgspec.msgpack.decode(
                    content, type=_Bookmark, dec_hook=lambda _, text: Fraction(text)
                )
                has_files = all((folder / name).stat().st_size >= size for name, size in mark.files.items())
                if has_files and Journal(folder.parent, None).holds(mark.lines):
                    self._found[source.path] = mark
                    return mark.place
        return None

    @cached_property
    def _left_earlier(self) -> set[Path]:
        assert self.memo
        return set(self.memo.bookmarked())

    def folder_of(self, source: Source) -> Path | None:
        return self.memo.folder_of(source.path) if self.memo else None

    def take(self, source: Source) -> _Bookmark | None:
        return self._found.pop(source.path, None)

    def leave(self, folder: Path, place: Place, state: object) -> None:
        assert self.memo
        own = (path for path in folder.glob("[!.]*") if path.name != BOOKMARK)
        files = {path.name: path.stat().st_size if path.is_file() else 0 for path in own}
        mark = _Bookmark(place, self.memo.lines_so_far(), files, msgspec.msgpack.encode(state))
        with atomic_file(folder / BOOKMARK) as file:
            file.write(msgspec.msgpack.encode(mark, enc_hook=str))


class BookmarkingWriter(Writer):
    def __init__(self, writer: MotionWriter, bookmarks: Bookmarks) -> None:
        super().__init__(writer.output, writer.classes)
        self._writer, self._bookmarks = writer, bookmarks

    def write(self, source: Source, results: Iterator[Result]) -> None:
        first = next(results, None)  # by then, the reader has looked for a bookmark
        results = chain([first] if first else [], results)
        mark, folder = self._bookmarks.take(source), self._bookmarks.folder_of(source)
        if folder is None:
            return self._write_in_one_go(source, results)
        draft = self._writer.draft = Draft(folder)
        if mark and first and first.frame:
            draft.earlier = mark.state
            for chunk in Journal(folder.parent, None).chunks(mark.lines):
                self.output.send(chunk)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        return self._writer.write(source, self._marked(results, folder, draft))

    def _write_in_one_go(self, source: Source, results: Iterator[Result]) -> None:
        folder = self.output.sidecar.path / partial_name() if self.output.sidecar else None
        self._writer.draft = Draft(folder)
        try:
            self._writer.write(source, results)
        finally:
            if folder:
                shutil.rmtree(folder, ignore_errors=True)

    def _marked(self, results: Iterator[Result], folder: Path, draft: Draft) -> Iterator[Result]:
        """When the writer asks for a segment's first frame, it has finished with those before."""
        due, latest = time.monotonic() + SECONDS_APART, None
        for result in results:
            if isinstance(frame := result.frame, MotionFrame):
                place = frame.place if latest and frame.place is not latest.place else None
                if place and time.monotonic() >= due and (state := draft.state()) is not None:
                    self._bookmarks.leave(folder, place, state)
                    due = time.monotonic() + SECONDS_APART
                latest = frame
            yield result
