"""Writes a compressed .npz file whose arrays grow side by side, in flat memory.

`zipfile` takes one member at a time and NumPy puts an array's length first, so with those a video's
vectors would have to be held, or spooled uncompressed, until its end. Here each array is deflated as
it grows into a file of its own, and its header is put in front once the length is known. Each piece is
deflated alone, so another process can go on with the file and give the same bytes.
"""

import io
import shutil
import struct
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from isal import isal_zlib as zlib  # several times faster than the standard one
from numpy.typing import ArrayLike, DTypeLike

_RAW_DEFLATE = -15
_LAST_BLOCK = b"\3\0"  # an empty one
_BULK = 1 << 20
_ZIP64 = 45
_DEFLATED = 8
_FIRST_DAY = 0x21  # 1 January 1980: with no clock in it, the same arrays make the same file
_SEE_ZIP64 = 0xFFFFFFFF


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


@dataclass
class Growth:
    """How far an array has come."""

    length: int = 0
    waiting: bytearray = field(default_factory=bytearray)
    size: int = 0
    crc: int = 0
    """`size` and `crc` are of the bytes that have been deflated."""
    spooled: int = 0


class GrowingArray:
    """An array of shape (length, *row_shape) or, if `row_shape` is None, a single value."""

    def __init__(
        self,
        open_spool: Callable[[], IO[bytes]],
        dtype: DTypeLike,
        row_shape: tuple[int, ...] | None,
        growth: Growth,
    ) -> None:
        self._open_spool = open_spool
        self._dtype = np.dtype(dtype)
        self._row_shape = row_shape
        self.growth = growth

    @property
    def length(self) -> int:
        return self.growth.length

    def append(self, row: ArrayLike) -> None:
        self.extend(np.asarray(row, self._dtype)[None])

    def extend(self, rows: np.ndarray) -> None:
        self.growth.waiting += np.ascontiguousarray(rows, self._dtype).data
        self.growth.length += len(rows)
        if len(self.growth.waiting) >= _BULK:
            spool = self._spool
            self.growth.spooled += spool.write(self._deflated())
            spool.flush()

    def write_member(self, file: BinaryIO, name: bytes, offset: int) -> tuple[bytes, int]:
        """Returns the member's entry for the directory, and the number of bytes written."""
        growth, tail = self.growth, self._deflated() + _LAST_BLOCK
        header = npy_header(self._dtype, () if self._row_shape is None else (self.length, *self._row_shape))
        # A stored deflate block that is not marked as the last can go in front of any deflate stream.
        block = struct.pack("<BHH", 0, len(header), len(header) ^ 0xFFFF) + header
        crc = zlib.crc32_combine(zlib.crc32(header), growth.crc, growth.size)
        size, packed = len(header) + growth.size, len(block) + growth.spooled + len(tail)
        facts = struct.pack("<5H3IH", _ZIP64, 0, _DEFLATED, 0, _FIRST_DAY, crc, *[_SEE_ZIP64] * 2, len(name))
        start = b"PK\3\4" + facts + struct.pack("<H", 20) + name + struct.pack("<2H2Q", 1, 16, size, packed)
        file.write(start + block)
        if growth.spooled:
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file, _BULK)
        file.write(tail)
        entry = (
            b"PK\1\2" + struct.pack("<H", _ZIP64) + facts + struct.pack("<4H2I", 28, 0, 0, 0, 0, _SEE_ZIP64)
        )
        return entry + name + struct.pack("<2H3Q", 1, 24, size, packed, offset), len(start) + packed

    @cached_property
    def _spool(self) -> IO[bytes]:
        spool = self._open_spool()
        spool.truncate(self.growth.spooled)
        return spool

    def _deflated(self) -> bytes:
        growth, deflater = self.growth, zlib.compressobj(1, wbits=_RAW_DEFLATE)
        growth.crc = zlib.crc32(growth.waiting, growth.crc)
        growth.size += len(growth.waiting)
        piece = deflater.compress(growth.waiting) + deflater.flush(zlib.Z_SYNC_FLUSH)
        growth.waiting.clear()
        return piece


class Archive(ExitStack):
    """Nothing reaches `file` before `finish`. Until then arrays are in `folder`, or temporary files."""

    def __init__(
        self, file: BinaryIO, folder: Path | None, earlier: Mapping[str, Growth] | None = None
    ) -> None:
        """`earlier` is the `growth` of an archive in the same folder, whose arrays this one goes on with."""
        super().__init__()
        self._file, self._folder, self._earlier = file, folder, earlier or {}
        self._arrays: dict[str, GrowingArray] = {}

    @property
    def growth(self) -> dict[str, Growth]:
        return {name: array.growth for name, array in self._arrays.items()}

    def array(self, name: str, dtype: DTypeLike, row_shape: tuple[int, ...] | None = ()) -> GrowingArray:
        growth = self._earlier.get(name) or Growth()
        self._arrays[name] = GrowingArray(partial(self._spool, name), dtype, row_shape, growth)
        return self._arrays[name]

    def value(self, name: str, value: str | int | bool) -> None:
        array = self.array(name, np.asarray(value).dtype, None)
        if not array.length:
            array.append(value)

    def _spool(self, name: str) -> IO[bytes]:
        if self._folder is None:
            return self.enter_context(tempfile.TemporaryFile())
        self._folder.mkdir(exist_ok=True)
        return self.enter_context((self._folder / name).open("a+b"))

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
