"""Keeping two runs apart."""

import fcntl
from contextlib import suppress


def try_lock(descriptor: int) -> bool:
    """Whether no other process holds the file or folder. The lock lasts until `descriptor` is closed."""
    with suppress(OSError):  # some cluster file systems have no locks, which should not stop all runs there
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
