"""Runs an iterator in a thread of its own, a few items ahead of whoever takes them."""

import threading
from collections.abc import Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterable[Item], depth: int) -> Generator[Item]:
    """Raises what `items` raises, in its turn. Once this is closed, the thread ends at its next item."""
    ready: Queue[tuple[Item] | BaseException | None] = Queue(depth)
    is_closed = False

    def read() -> None:
        try:
            for item in items:
                ready.put((item,))
                if is_closed:
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=read, daemon=True).start()
    try:
        while (entry := ready.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        is_closed = True
        with suppress(Empty):
            while True:
                ready.get_nowait()
