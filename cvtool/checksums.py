"""Checksums, which tell a changed file from a copy."""

import hashlib
import os
from typing import BinaryIO

from isal.isal_zlib import crc32

CHUNK = 1 << 20


def checksum(file: BinaryIO, crc: int = 0) -> int:
    """A quick one, of all that has been flushed. `crc` is that of what came before it."""
    size = os.fstat(file.fileno()).st_size
    for offset in range(0, size, CHUNK):
        crc = crc32(os.pread(file.fileno(), min(CHUNK, size - offset), offset), crc)
    return crc


def sha256_of(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
