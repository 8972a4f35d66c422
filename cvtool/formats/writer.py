"""What every output format implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from cvtool.formats.output import Output
from cvtool.media.source import Source
from cvtool.records import ClassTable, Record

if TYPE_CHECKING:
    from cvtool.media.frame import Frame

Made = TypeVar("Made")


@dataclass(slots=True)
class Result:
    record: Record
    frame: Frame | None = None
    """The picture that the record describes. Always there for a format that `needs_pixels`,
    unless the record is an error."""
    prepared: Any = None
    """What the writer has made of it ahead of its turn."""


class Writer(ABC):
    def __init__(self, output: Output, classes: ClassTable) -> None:
        """`classes` has all that the model or data set knows, whether or not they occur."""
        self.output = output
        self.classes = classes

    @abstractmethod
    def write(self, source: Source, results: Iterator[Result]) -> None:
        """Takes one input's results as they become ready; if it failed, the last is an error record.

        Returning early drops the input's remaining frames. Raising InputError fails this input alone.
        """

    def prepare(self, result: Result) -> None:  # noqa: B027
        """May be called ahead of `write`, from several threads at once and in any order."""

    def restore(self, note: bytes) -> None:
        """For a format that `gathers`: takes up a line that an earlier run left with `keep`."""
        raise NotImplementedError

    def keep(self, note: object) -> None:
        if self.output.note:
            self.output.note(msgspec.json.encode(note) + b"\n")

    def finish(self) -> None:  # noqa: B027
        """Called after the last input, unless the run was interrupted."""


class PreparingWriter(Writer, Generic[Made]):
    """Leaves drawing and encoding to the threads that decode, so that all cores share them."""

    @abstractmethod
    def make(self, record: Record, frame: Frame) -> Made: ...

    def prepare(self, result: Result) -> None:
        if result.frame:
            result.prepared = self.make(result.record, result.frame)

    def made_for(self, result: Result) -> Made:
        assert result.frame
        made: Made | None = result.prepared
        return self.make(result.record, result.frame) if made is None else made
