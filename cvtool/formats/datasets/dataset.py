"""What every reader gives."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cvtool.errors import InputError, reason
from cvtool.records import Record

log = logging.getLogger("cvtool")

UNNAMED_OBJECT = "object"


@dataclass
class Dataset:
    records: Iterable[Record]
    """A list, except for JSON lines, which can be taken once, as they arrive."""
    classes: dict[int, str]
    """Names by id, those that never occur included. For JSON lines it grows as they are read."""
    format: str = ""


class ClassIds:
    """A class table that grows as labels are met."""

    def __init__(self) -> None:
        self.classes: dict[int, str] = {}
        self._ids: dict[str, int] = {}

    def of(self, label: str, wanted: int | None) -> int:
        """A new label gets the id that it wants, if that is free."""
        if label not in self._ids:
            is_free = wanted is not None and wanted not in self.classes
            self._ids[label] = (wanted or 0) if is_free else max(self.classes, default=0) + 1
            self.classes[self._ids[label]] = label
        return self._ids[label]


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Turns what parsers raise on a bad file into one line that names it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{place}: not UTF-8 text; save it as UTF-8") from error
    except (InputError, ValueError, SyntaxError, OSError, OverflowError, RecursionError) as error:
        raise InputError(f"{place}: {reason(error)}") from error
