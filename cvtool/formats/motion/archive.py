"""Writes a compressed .npz file whose arrays grow side by side, in flat memory.

`zipfile` takes one member at a time and NumPy puts an array's length first, so with those a video's
vectors would have to be held, or spooled uncompressed, until its end. Here each array is deflated as
it grows into a temporary file, and its header is put in front once the length is known.
"""

import io
import shutil
import struct
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from isal import isal_zlib as zlib  # several times faster than the standard one
from numpy.typing import ArrayLike, DTypeLike

_RAW_DEFLATE = -15
_BULK = 1 << 20
_ZIP64 = 45
_DEFLATED = 8
_FIRST_DAY = 0x21  # 1 January 1980: with no clock in it, the same arrays make the same file
_SEE_ZIP64 = 0xFFFFFFFF


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


class GrowingArray:
    """An array of shape (length, *row_shape) or, if `row_shape` is None, a single value."""

    def __init__(self, spool: IO[bytes], dtype: DTypeLike, row_shape: tuple[int, ...] | None) -> None:
        self._spool = spool
        self._dtype = np.dtype(dtype)
        self._row_shape = row_shape
        self._deflater = zlib.compressobj(1, wbits=_RAW_DEFLATE)
        self._waiting = bytearray()
        self._crc = self._size = self.length = 0

    def append(self, row: ArrayLike) -> None:
        self.extend(np.asarray(row, self._dtype)[None])

    def extend(self, rows: np.ndarray) -> None:
        self._waiting += np.ascontiguousarray(rows, self._dtype).data
        self.length += len(rows)
        if len(self._waiting) >= _BULK:
            self._deflate()

    def write_member(self, file: BinaryIO, name: bytes, offset: int) -> tuple[bytes, int]:
        """Returns the member's entry for the directory, and the number of bytes written."""
        self._deflate()
        self._spool.write(self._deflater.flush())
        header = npy_header(self._dtype, () if self._row_shape is None else (self.length, *self._row_shape))
        # A stored deflate block that is not marked as the last can go in front of any deflate stream.
        block = struct.pack("<BHH", 0, len(header), len(header) ^ 0xFFFF) + header
        crc = zlib.crc32_combine(zlib.crc32(header), self._crc, self._size)
        size, packed = len(header) + self._size, len(block) + self._spool.tell()
        facts = struct.pack("<5H3IH", _ZIP64, 0, _DEFLATED, 0, _FIRST_DAY, crc, *[_SEE_ZIP64] * 2, len(name))
        start = b"PK\3\4" + facts + struct.pack("<H", 20) + name + struct.pack("<2H2Q", 1, 16, size, packed)
        file.write(start + block)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file, _BULK)
        entry = (
            b"PK\1\2" + struct.pack("<H", _ZIP64) + facts + struct.pack("<4H2I", 28, 0, 0, 0, 0, _SEE_ZIP64)
        )
        return entry + name + struct.pack("<2H3Q", 1, 24, size, packed, offset), len(start) + packed

    def _deflate(self) -> None:
        self._crc = zlib.crc32(self._waiting, self._crc)
        self._size += len(self._waiting)
        self._spool.write(self._deflater.compress(self._waiting))
        self._waiting.clear()


class Archive(ExitStack):
    """Its temporary files last as long as the `with` block. Nothing reaches `file` before `finish`."""

    def __init__(self, file: BinaryIO, spool_folder: Path | None) -> None:
        super().__init__()
        self._file = file
        self._spool_folder = str(spool_folder) if spool_folder else None
        self._arrays: dict[str, GrowingArray] = {}

    def array(self, name: str, dtype: DTypeLike, row_shape: tuple[int, ...] | None = ()) -> GrowingArray:
        spool = self.enter_context(tempfile.SpooledTemporaryFile(_BULK, dir=self._spool_folder))
        self._arrays[name] = GrowingArray(spool, dtype, row_shape)
        return self._arrays[name]

    def value(self, name: str, value: str | int | bool) -> None:
        self.array(name, np.asarray(value).dtype, None).append(value)

    def finish(self) -> None:
        directory, offset = b"", 0
        for name, array in self._arrays.items():
            entry, written = array.write_member(self._file, f"{name}.npy".encode(), offset)
            directory, offset = directory + entry, offset + written
        count, length = len(self._arrays), len(directory)
        end64 = b"PK\6\6" + struct.pack("<Q2H2I4Q", 44, _ZIP64, _ZIP64, 0, 0, count, count, length, offset)
        locator = b"PK\6\7" + struct.pack("<IQI", 0, offset + length, 1)
        end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, count, count, length, min(offset, _SEE_ZIP64), 0)
        self._file.write(directory + end64 + locator + end)
