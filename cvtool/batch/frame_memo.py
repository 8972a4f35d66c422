"""What the model said of each frame of the videos under way, so that a long one is never paid for twice.

A video that was broken off is decoded again from its start, and everything that follows the model, such as
tracking or drawing, runs again. That is cheap, and gives exactly the output of an unbroken run.
"""

from __future__ import annotations

import hashlib
import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cvtool.batch.inputs import Inputs, Stamp
from cvtool.batch.journal import Span
from cvtool.batch.pipeline import Job, MakeJobs
from cvtool.formats.line_log import LineLog
from cvtool.media.source import Source
from cvtool.records import Record

if TYPE_CHECKING:  # slow to load, and not every command needs them
    from cvtool.backends.hardware import Hardware
    from cvtool.media.frame import Frame
    from cvtool.predict.predictor import Predictor

BOOKMARK = "bookmark"

Key = tuple[int | None, float | None]
"""The frame, or the start of the window."""


class _Answers:
    def __init__(self, path: Path) -> None:
        self.log = LineLog[tuple[Key, msgspec.Raw]](path, tuple[Key, msgspec.Raw])
        self._earlier = iter(self.log)
        self._ahead: dict[Key, msgspec.Raw] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def earlier(self, key: Key) -> Record | None:
        """Frames are asked for in nearly the order in which they were answered, so few are held."""
        with self._lock:
            while key not in self._ahead and (line := next(self._earlier, None)):
                self._ahead[line[0]] = line[1]
            answer = self._ahead.pop(key, None)
        return None if answer is None else msgspec.json.decode(answer, type=Record)

    def add(self, key: Key, record: Record) -> None:
        with self._lock:
            if not self._is_closed:
                self.log.append((key, msgspec.Raw(msgspec.json.encode(record))))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.log.close()


class FrameMemo:
    lines_so_far: Callable[[], Span]
    """Those of the input that is being written. Whoever keeps the journal provides this."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stamps: dict[str, Stamp] = {}
        self._folders: dict[str, Path] = {}
        self._answers: dict[str, _Answers] = {}
        self._lock = threading.Lock()
        self.kept: list[str] = []
        """The files of videos that failed, which the next run will try again."""

    @property
    def holds_answers(self) -> bool:
        return bool(self._answers) or any(self.bookmarked())

    def bookmarked(self) -> Iterator[Path]:
        return (path.parent for path in self.folder.glob(f"frames-*/{BOOKMARK}"))

    def open(self, path: str, stamp: Stamp | None) -> None:
        if stamp:
            self._stamps[path] = stamp

    def folder_of(self, path: str) -> Path | None:
        """For the work on a file as it is now, until that is done. See `bookmarks`, which makes it."""
        if path not in self._folders and (stamp := self._stamps.get(path)):
            name = hashlib.sha256(ascii((path, stamp)).encode()).hexdigest()[:16]
            self._folders[path] = self.folder / f"frames-{name}"
        return self._folders.get(path)

    def of(self, path: str) -> _Answers | None:
        with self._lock:
            if path not in self._answers and (folder := self.folder_of(path)):
                self._answers[path] = _Answers(folder.with_suffix(".jsonl"))
            return self._answers.get(path)

    def close(self, path: str, keep: bool) -> None:
        with self._lock:
            if (folder := self._folders.pop(path, None)) and folder.exists():
                shutil.rmtree(folder)
            self._stamps.pop(path, None)
            if answers := self._answers.pop(path, None):
                answers.close()
                if keep:
                    self.kept.append(answers.log.path.name)
                else:
                    answers.log.remove()

    def kept_for(self, make_jobs: MakeJobs, sources: Iterable[Source]) -> Generator[Job]:
        """On a worker, if it sees the folder. The process that keeps the journal tidies up at its end."""
        for source in sources:
            self.open(source.path, Inputs().stamp(source.path) if self.folder.is_dir() else None)
            try:
                yield from make_jobs([source])
            finally:
                self.close(source.path, keep=True)


def remembering(memo: FrameMemo | None, predictor: Predictor) -> Predictor:
    return _RememberingPredictor(predictor, memo) if memo else predictor


class _RememberingPredictor:
    def __init__(self, predictor: Predictor, memo: FrameMemo) -> None:
        self._predictor, self._memo = predictor, memo
        self.classes = predictor.classes

    def load(self, hardware: Hardware) -> None:
        self._predictor.load(hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        key = record.frame, record.start
        answers = None if key == (None, None) else self._memo.of(record.file)
        if answers and (earlier := answers.earlier(key)):
            for name in Record.__struct_fields__:
                setattr(record, name, getattr(earlier, name))
            return
        self._predictor.predict(record, frame)
        if answers:
            answers.add(key, record)
