"""Packets to frames, and what is known about a frame apart from its pixels."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeAlias

import av
from av.video.frame import PictureType

from cvtool.media.frame import Size
from cvtool.media.orientation import Orientation
from cvtool.media.watchdog import Watched

Packet: TypeAlias = "av.Packet[av.VideoStream]"

_MOST_HELD = 4


@dataclass(slots=True)
class FrameHeader:
    pts: int | None
    dts: int | None
    duration: int
    stored_size: Size
    is_key: bool
    is_corrupt: bool
    orientation: Orientation | None
    """None where the frame does not say, and the latest one holds."""

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        size = (frame.width, frame.height)
        return cls(
            frame.pts,
            frame.dts,
            frame.duration,
            size,
            frame.key_frame,
            frame.is_corrupt,
            Orientation.of(frame),
        )


def decode(decoder: av.VideoCodecContext, packets: Iterable[Packet]) -> Iterator[av.VideoFrame | None]:
    """Frames in display order, with None wherever what follows may build on something that was lost."""
    # A B-frame builds on the frame after it, so it is not known to be good until that one is out.
    held: deque[av.VideoFrame] = deque()
    for frame in _decode_from_key_frame(decoder, packets):
        if frame is None or frame.is_corrupt:
            yield None
        if frame is not None:
            held.append(frame)
            waits = frame.pict_type == PictureType.B and decoder.has_b_frames
            while len(held) > (_MOST_HELD if waits else 0):
                yield held.popleft()
    yield from held


def _decode_from_key_frame(
    decoder: av.VideoCodecContext, packets: Iterable[Packet]
) -> Iterator[av.VideoFrame | None]:
    has_started = key_is_pending = lost_since_key = False
    broken_keys = set()
    for number, packet in enumerate(chain(packets, [None])):
        if packet is not None and packet.is_keyframe:
            has_started = has_started or number == 0
            key_is_pending, lost_since_key = True, False
            if packet.is_corrupt:
                broken_keys.add(packet.pts)
        try:
            with Watched():
                frames, is_lost = decoder.decode(packet), packet is not None and packet.is_corrupt
        except av.FFmpegError:
            frames, is_lost = [], True
        lost_since_key = lost_since_key or (is_lost and key_is_pending)
        if is_lost:
            yield None
        for frame in frames:
            if frame.key_frame and frame.pts in broken_keys:  # it mends nothing, though it may decode
                broken_keys.remove(frame.pts)
                frame.key_frame = False
                yield None
            # Some decoders paint the start of a recording that began between key frames on grey.
            has_started = has_started or frame.key_frame or frame.pict_type == PictureType.I
            if has_started:
                yield frame
            if frame.key_frame:
                # Reordering lets a key frame out after later packets went in: it does not mend those.
                if lost_since_key:
                    yield None
                key_is_pending = lost_since_key = False


def placing_losses(packets: Iterator[Packet]) -> Iterator[Packet]:
    """For MPEG-TS, where FFmpeg marks as corrupt the packet before the one that has lost a piece.

    It also does so where two recordings join, which harms nothing: there, a key frame follows those two.
    """
    suspect, follows_mark = None, False
    for packet in packets:
        if suspect is not None:
            suspect.is_corrupt = not packet.is_keyframe
            yield suspect
        suspect = packet if follows_mark else None
        follows_mark, packet.is_corrupt = packet.is_corrupt, False
        if suspect is None:
            yield packet
    if suspect is not None:
        suspect.is_corrupt = True
        yield suspect
