"""What every motion format implements."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from cvtool.formats.output import Output
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.motion.events import EventRules
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.field import Field
from cvtool.motion.grid import Grid
from cvtool.motion.vectors import Vectors

State = TypeVar("State")


@dataclass(frozen=True)
class Settings:
    cell: int
    accumulate: bool
    style: str
    rules: EventRules
    is_single_video: bool


@dataclass
class Draft:
    """What a writer has made of the current video, so that a later run can go on from there.

    Lines that it has sent need no mention: they are sent again for it.
    """

    folder: Path | None = None
    """For its unfinished files, on the output's disk. It may not exist yet. None if the output is a pipe."""
    state: Callable[[], object] = lambda: None
    """Set by the writer, and called between frames. None means that nobody could go on from here."""
    earlier: bytes | None = None

    def restored(self, type: type[State]) -> State | None:
        """The state just before the first frame, unless that is the video's own first."""
        return None if self.earlier is None else msgspec.msgpack.decode(self.earlier, type=type)


class MotionWriter(Writer):
    def __init__(self, output: Output, settings: Settings) -> None:
        super().__init__(output, classes={})
        self.settings = settings
        self.draft = Draft()

    @staticmethod
    @abstractmethod
    def request(settings: Settings) -> Request:
        """What this format needs to know about each frame."""

    @staticmethod
    def check(output: Output, settings: Settings, sources: Iterable[Source]) -> None:
        """Refuses, before any work, to replace results whose names `Output.check` cannot foresee."""


def good_frames(
    results: Iterator[Result], on_error: Callable[[str], object] = lambda error: None
) -> Iterator[MotionFrame]:
    for result in results:
        if isinstance(result.frame, MotionFrame):
            yield result.frame
        elif result.record.error:
            on_error(result.record.error)


def vectors_of(frame: MotionFrame) -> Vectors:
    assert frame.motion.vectors
    return frame.motion.vectors


def field_of(frame: MotionFrame, grid: Grid) -> Field:
    assert frame.motion.field
    return grid.resample(frame.motion.field, frame.size, frame.orientation)
