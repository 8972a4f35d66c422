"""A real file that has no name."""

import os
import tempfile
from typing import BinaryIO


def memory_file() -> BinaryIO:
    """Unbuffered, and shared with forked processes. On Linux it needs no writable disk."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("cvtool"), "r+b", 0)
    return tempfile.TemporaryFile(buffering=0)
