"""How lower layers tell of slow steps without knowing whether anybody is watching.

Anything a user must always hear, such as labels that were dropped, is a `logging` warning instead.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

ReportBytes = Callable[[int, int | None], None]
"""Takes the bytes done so far, and the total if it is known."""


@contextmanager
def _unwatched(description: str) -> Iterator[ReportBytes]:
    yield lambda done, total: None


watcher: Callable[[str], AbstractContextManager[ReportBytes]] = _unwatched


def slow_step(description: str) -> AbstractContextManager[ReportBytes]:
    return watcher(description)
