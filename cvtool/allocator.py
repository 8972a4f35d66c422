"""Settings of glibc's allocator, for the commands alone: a program that imports cvtool keeps its own."""

import ctypes
import platform

from cvtool.cores import available_cores

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_CORES_PER_HEAP = 8


def keep_freed_memory(largest_block: int = 1 << 28) -> None:
    """glibc hands large blocks back at once, so each tensor or 4K frame would be faulted in afresh."""
    _set(_TRIM_THRESHOLD, 4 * largest_block)
    _set(_MMAP_THRESHOLD, largest_block)


def share_heaps() -> None:
    """Lets a thread reuse what another has freed. Otherwise each keeps memory of its own."""
    _set(_ARENA_MAX, 1 + available_cores() // _CORES_PER_HEAP)


def _set(parameter: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
