"""Where a stream can be cut, so that a fresh decoder gives the same frames from there on."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import av

from cvtool.media.decoding import Packet

_START_CODE = re.compile(b"\0\0\1(.)", re.DOTALL)
_MPEG4_INTRA_PICTURE = re.compile(b"\0\0\1\xb6[\0-\x3f]")
_MPEG2_SEQUENCE_HEADER = b"\0\0\1\xb3"
_TRUSTED_KEY_FRAMES = frozenset({"av1", "mjpeg", "vp8", "vp9"})
# What a decoder learns from the container.
_SETTINGS = "width height reorder_depth color_range color_primaries color_trc colorspace".split()

# Kinds of NAL unit: pictures that decoding can start at, and the parameter sets that it then needs.
_ENTRY_UNITS = {"h264": {5}, "hevc": {19, 20, 21}}
_PARAMETER_UNITS = {"h264": {7, 8}, "hevc": {32, 33, 34}}
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}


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
            units, parameters = set(self._unit_kinds(bytes(packet))), _PARAMETER_UNITS[self._codec]
            self._header_suffices &= not units & parameters
            return bool(units & _ENTRY_UNITS[self._codec]) and (self._header_suffices or parameters <= units)
        if self._codec == "mpeg4":
            return self._header_suffices and bool(_MPEG4_INTRA_PICTURE.search(bytes(packet)))
        if self._codec in ("mpeg1video", "mpeg2video"):
            return _MPEG2_SEQUENCE_HEADER in bytes(packet)
        return self._codec in _TRUSTED_KEY_FRAMES and self._header_suffices

    def fresh_decoder(self) -> av.VideoCodecContext:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self._name, "r"))
        decoder.options = dict(self._options)
        decoder.extradata = self._extradata or None
        for name, value in self._settings.items():
            setattr(decoder, name, value)
        return decoder

    def _unit_kinds(self, data: bytes) -> Iterator[int]:
        for first_byte in self._unit_starts(data):
            yield first_byte & 0x1F if self._codec == "h264" else first_byte >> 1 & 0x3F

    def _unit_starts(self, data: bytes) -> Iterator[int]:
        if not self._length_size:
            yield from (start[0] for start in _START_CODE.findall(data))
            return
        position = 0
        while (start := position + self._length_size) < len(data):
            yield data[start]
            position = start + int.from_bytes(data[position:start])
