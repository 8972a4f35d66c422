"""FFmpeg ends a cut-off AVI, Matroska or MPEG-TS file as if it were whole, but its length tells."""

import os
from typing import BinaryIO

_TS_PACKET = 188


def is_cut_short(file: BinaryIO) -> bool:
    """Leaves `file` at its start."""
    header = file.read(4 * _TS_PACKET)
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    if header[::_TS_PACKET] == b"GGGG":  # every packet starts with this byte
        return length % _TS_PACKET != 0
    return length < _declared_length(header)


def _declared_length(header: bytes) -> int:
    """0 if the header does not say: a recorder that writes as it goes leaves the field all ones."""
    if header.startswith(b"RIFF"):
        size = int.from_bytes(header[4:8], "little")
        return 0 if size == 0xFFFFFFFF else 8 + size
    _, segment, rest = header.partition(b"\x18\x53\x80\x67")
    if header.startswith(b"\x1a\x45\xdf\xa3") and segment and rest:
        width = 9 - rest[0].bit_length()
        all_ones = (1 << 7 * width) - 1
        size = int.from_bytes(rest[:width]) & all_ones
        return 0 if size == all_ones else len(header) - len(rest) + width + size
    return 0
