"""A queue from one thread to another that is bounded in bytes, and hands items over in bulk."""

import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")

_BUDGET = 48 << 20
_LEAST_WEIGHT = _BUDGET // 2048
# Waking a thread for every frame would cost a good part of what decoding it does.
_BULK = 32
_LONGEST_DELAY = 0.02


class Channel(Generic[Item]):
    def __init__(self) -> None:
        self._items: list[Item] = []
        self._weight = 0
        self._changed = threading.Condition()
        self.is_closed = False

    def put(self, item: Item, weight: int, wait: bool = True) -> None:
        """Waits for room, unless told not to. A closed channel drops the item."""
        with self._changed:
            while wait and self._weight >= _BUDGET and not self.is_closed:
                self._changed.notify_all()
                self._changed.wait()
            if not self.is_closed:
                self._items.append(item)
                self._weight += max(weight, _LEAST_WEIGHT)
                if len(self._items) == _BULK:
                    self._changed.notify_all()

    def close(self) -> None:
        """From either end. What the channel holds can still be taken."""
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        while items := self._take_all():
            items.reverse()
            while items:  # popped, so that each is freed as soon as the taker is done with it
                yield items.pop()

    def _take_all(self) -> list[Item]:
        with self._changed:
            while not self._items and not self.is_closed:
                self._changed.wait(_LONGEST_DELAY)
            items, self._items, self._weight = self._items, [], 0
            self._changed.notify_all()
            return items
