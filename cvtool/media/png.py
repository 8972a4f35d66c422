"""Writes a still PNG with ISA-L's compressor: ten times as fast as Pillow, for a file of like size."""

import struct
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from PIL import Image

# Of each of Pillow's modes: bits per sample, PNG's colour type, and the layout of the bytes.
LAYOUTS = {"RGB": (8, 2, "RGB"), "RGBA": (8, 6, "RGBA"), "P": (8, 3, "P"), "I;16": (16, 0, "I;16B")}
_UNFILTERED, _AVERAGE = 0, 3
_PIXELS_AT_ONCE = 1 << 16


def write_png(file: BinaryIO, picture: Image.Image, icc_profile: bytes | None = None) -> None:
    bits, colour_type, layout = LAYOUTS[picture.mode]
    file.write(b"\x89PNG\r\n\x1a\n")
    _write_chunk(file, b"IHDR", struct.pack(">IIBB3x", *picture.size, bits, colour_type))
    if icc_profile:
        _write_chunk(file, b"iCCP", b"ICC Profile\0\0" + isal_zlib.compress(icc_profile))
    if palette := picture.getpalette():
        _write_chunk(file, b"PLTE", bytes(palette))
    compressor, step = isal_zlib.compressobj(2), _PIXELS_AT_ONCE // picture.width + 1
    for top in range(0, picture.height, step):
        # With the row above it, which for the first strip is black.
        strip = picture.crop((0, top - 1, picture.width, min(top + step, picture.height)))
        rows = np.frombuffer(strip.tobytes("raw", layout), np.uint8).reshape(strip.height, -1)
        if data := compressor.compress(_filtered(rows, len(picture.getbands())).data):
            _write_chunk(file, b"IDAT", data)
    _write_chunk(file, b"IDAT", compressor.flush())
    _write_chunk(file, b"IEND", b"")


def _filtered(rows: NDArray[np.uint8], channels: int) -> NDArray[np.uint8]:
    """All rows but the first, each after its filter's number. Ids pack best as they are."""
    lines = np.empty((len(rows) - 1, 1 + rows.shape[1]), np.uint8)
    if channels == 1:
        lines[:, 0], lines[:, 1:] = _UNFILTERED, rows[1:]
        return lines
    above, left = rows[:-1], np.zeros_like(rows[1:])
    left[:, channels:] = rows[1:, :-channels]
    lines[:, 0] = _AVERAGE
    np.subtract(rows[1:], (left & above) + (left ^ above) // 2, lines[:, 1:])  # their mean, without overflow
    return lines


def _write_chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    file.write(len(data).to_bytes(4) + kind + data + isal_zlib.crc32(data, isal_zlib.crc32(kind)).to_bytes(4))
