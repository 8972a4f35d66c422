"""What every output format implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from cvtool.formats.output import Output
from cvtool.media.source import Source
from cvtool.records import ClassTable, Record

if TYPE_CHECKING:
    from cvtool.media.frame import Frame


@dataclass(slots=True)
class Result:
    record: Record
    frame: Frame | None = None
    """The picture that the record describes. Always there for a format that `needs_pixels`,
    unless the record is an error."""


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

    def restore(self, note: bytes) -> None:
        """For a format that `gathers`: takes up a line that an earlier run left with `keep`."""
        raise NotImplementedError

    def keep(self, note: object) -> None:
        if self.output.note:
            self.output.note(msgspec.json.encode(note) + b"\n")

    def finish(self) -> None:  # noqa: B027
        """Called after the last input, unless the run was interrupted."""
