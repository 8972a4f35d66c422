"""Bytes that take long to make, kept where every loader process finds them."""

import fcntl
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Callable

import numpy as np


class Spool:
    """A nameless temporary file, so that not even `kill -9` leaves anything behind.

    It takes at most half of the free space. What does not fit is made again when it is needed.
    """

    def __init__(self, slots: int) -> None:
        self._file = tempfile.TemporaryFile()
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2
        # Offset and length. Anonymous memory stays shared after a fork.
        self._places = np.frombuffer(mmap.mmap(-1, 16 * slots), np.int64).reshape(slots, 2)
        self._writing = threading.Lock()

    def get(self, slot: int, make: Callable[[], bytes]) -> bytes:
        if length := int(self._places[slot, 1]):
            return os.pread(self._file.fileno(), length, int(self._places[slot, 0]))
        content = make()
        with self._writing:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                self._keep(slot, content)
            except OSError:  # the disk has filled up meanwhile
                self._room = 0
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)
        return content

    def _keep(self, slot: int, content: bytes) -> None:
        end = os.fstat(self._file.fileno()).st_size
        is_wanted = not self._places[slot, 1] and end + len(content) <= self._room
        if is_wanted and os.pwrite(self._file.fileno(), content, end) == len(content):
            self._places[slot, 0] = end
            self._places[slot, 1] = len(content)
