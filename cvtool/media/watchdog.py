"""Tells a decoder that hangs from one that is busy."""

from collections.abc import Iterator
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE = 20
"""Seconds that one call of a decoder may take, and one more for each megapixel."""
HUNG = 124
"""The exit status of a process that gives up on a decoder: a thread cannot be stopped alone."""

_running: set["Watched"] = set()


class Watched:
    """A `with` block around a call that reads no pipe, and so has no reason to wait."""

    def __init__(self, pixels: int = 0) -> None:
        self.seconds_left = PATIENCE + pixels // 1_000_000

    def __enter__(self) -> None:
        _running.add(self)

    def __exit__(self, *details: object) -> None:
        _running.discard(self)


def each_watched(items: Iterator[Item]) -> Iterator[Item]:
    while True:
        with Watched():
            item = next(items, None)
        if item is None:
            return
        yield item


def tick() -> bool:
    """Called once a second; true if a call is overdue. Unlike a clock, this rests during Ctrl-Z."""
    running = list(_running)
    for call in running:
        call.seconds_left -= 1
    return any(call.seconds_left < 0 for call in running)
