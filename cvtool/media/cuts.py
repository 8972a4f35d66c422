"""Where a stream can be cut, so that a fresh decoder gives the same frames from there on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import av

from cvtool.media.decoding import Packet

MOST_HELD_PACKETS = 1000
"""While waiting for a cut. Usual encoders make one every 30 to 300 frames."""

_START_CODE = re.compile(b"\0\0\1(..)", re.DOTALL)
_MPEG4_INTRA_PICTURE = re.compile(b"\0\0\1\xb6[\0-\x3f]")
_MPEG2_SEQUENCE_HEADER = b"\0\0\1\xb3"
_TRUSTED_KEY_FRAMES = frozenset({"av1", "mjpeg", "vp8", "vp9"})
# What a decoder learns from the container.
_SETTINGS = "width height reorder_depth color_range color_primaries color_trc colorspace".split()

# Kinds of NAL unit: pictures that decoding can start at, and the parameter sets that it then needs.
_ENTRY_UNITS = {"h264": {5}, "hevc": {19, 20, 21}}
_PARAMETER_UNITS = {"h264": {7, 8}, "hevc": {32, 33, 34}}
_PICTURE_UNITS = {"h264": range(1, 6), "hevc": range(32)}
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}


class _Unit(NamedTuple):
    kind: int
    is_referenced: bool
    """If not, pictures of a higher `layer` may still build on it."""
    layer: int


class Cuts:
    """Made before `decoder` is used, because decoding changes the settings that it copies."""

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        self._codec = decoder.codec.canonical_name
        self._name = decoder.name
        self._options = dict(decoder.options)
        self._extradata = decoder.extradata or b""
        self._settings = {name: getattr(decoder, name) for name in _SETTINGS}
        with suppress(UnicodeDecodeError):  # tells MPEG-4's decoder which encoder's quirks to expect
            self._settings["codec_tag"] = decoder.codec_tag
        # MP4 and Matroska state the parameter sets once, and put a length before each NAL unit.
        at = _LENGTH_SIZE_AT.get(self._codec, len(self._extradata))
        has_lengths = self._extradata.startswith(b"\1") and at < len(self._extradata)
        self._length_size = (self._extradata[at] & 3) + 1 if has_lengths else 0
        self._header_suffices = has_lengths or self._codec not in _ENTRY_UNITS

    def can_start_at(self, packet: Packet) -> bool:
        """Must be asked about every packet, in order."""
        if packet.has_sidedata("new_extradata"):
            self._header_suffices = False
        if not packet.is_keyframe or packet.is_corrupt or packet.is_discard:
            return False
        if self._codec in _ENTRY_UNITS:
            # A container also marks recovery points as key frames, where the picture is not yet whole.
            units, parameters = {unit.kind for unit in self._units(packet)}, _PARAMETER_UNITS[self._codec]
            self._header_suffices &= not units & parameters
            return bool(units & _ENTRY_UNITS[self._codec]) and (self._header_suffices or parameters <= units)
        if self._codec == "mpeg4":
            return self._header_suffices and bool(_MPEG4_INTRA_PICTURE.search(bytes(packet)))
        if self._codec in ("mpeg1video", "mpeg2video"):
            return _MPEG2_SEQUENCE_HEADER in bytes(packet)
        return self._codec in _TRUSTED_KEY_FRAMES and self._header_suffices

    def unreferenced(self, packets: Sequence[Packet]) -> set[int | None]:
        """The timestamps of those H.264 or HEVC packets that none of the others needs."""
        pictures, parameters = _PICTURE_UNITS[self._codec], _PARAMETER_UNITS[self._codec]
        contents = [list(self._units(packet)) for packet in packets]
        top = max((unit.layer for units in contents for unit in units if unit.kind in pictures), default=0)

        def is_needed(unit: _Unit) -> bool:
            return (
                unit.is_referenced or unit.layer < top if unit.kind in pictures else unit.kind in parameters
            )

        return {
            each.pts for each, units in zip(packets, contents, strict=True) if not any(map(is_needed, units))
        }

    def fresh_decoder(self) -> av.VideoCodecContext:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self._name, "r"))
        decoder.options = dict(self._options)
        decoder.extradata = self._extradata or None
        for name, value in self._settings.items():
            setattr(decoder, name, value)
        return decoder

    def _units(self, packet: Packet) -> Iterator[_Unit]:
        for first, second in self._unit_headers(memoryview(packet)):
            if self._codec == "h264":
                yield _Unit(first & 0x1F, first >> 5 != 0, 0)
            else:
                kind = first >> 1 & 0x3F
                yield _Unit(kind, kind % 2 == 1 or kind > 14, second & 7)

    def _unit_headers(self, data: memoryview) -> Iterator[bytes]:
        if not self._length_size:
            yield from _START_CODE.findall(data)
            return
        position = 0
        while (start := position + self._length_size) + 1 < len(data):
            yield bytes(data[start : start + 2])
            position = start + int.from_bytes(data[position:start])
