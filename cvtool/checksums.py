"""Quick checksums, which tell a changed file from a copy."""

import os
from typing import BinaryIO

from isal.isal_zlib import crc32

CHUNK = 1 << 20


def checksum(file: BinaryIO, crc: int = 0) -> int:
    """Of all that has been flushed. `crc` is that of what came before it."""
    offset = 0
    while chunk := os.pread(file.fileno(), CHUNK, offset):
        crc, offset = crc32(chunk, crc), offset + len(chunk)
    return crc
