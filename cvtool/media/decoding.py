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
    taint = _Taint()
    for number, packet in enumerate(chain(packets, [None])):
        if packet is not None and packet.is_keyframe:
            has_started = has_started or number == 0
            key_is_pending, lost_since_key = True, False
        is_lost = packet is not None and not taint.can_follow(packet)
        try:
            with Watched():
                frames = decoder.decode(packet)
        except av.FFmpegError:
            frames, is_lost = [], True
        lost_since_key = lost_since_key or (is_lost and key_is_pending)
        if is_lost:
            yield None
        for frame in frames:
            if taint.has_reached(frame):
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
    if taint.stamps:
        yield None


class _Taint:
    """Follows a packet that is marked as corrupt, and those that build on it, through the decoder.

    That may notice nothing, and lets their frames out later the more threads it has.
    """

    def __init__(self) -> None:
        self.stamps: set[int] = set()
        self._is_spreading = False

    def can_follow(self, packet: Packet) -> bool:
        """Takes each packet in turn. A corrupt one without a timestamp cannot be told from the others."""
        self._is_spreading = packet.is_corrupt or (self._is_spreading and not packet.is_keyframe)
        if self._is_spreading and packet.pts is not None:
            self.stamps.add(packet.pts)
        return packet.pts is not None or not packet.is_corrupt

    def has_reached(self, frame: av.VideoFrame) -> bool:
        """Whether `frame` is one of them, or follows one that the decoder has dropped."""
        due = {stamp for stamp in self.stamps if frame.pts is not None and stamp <= frame.pts}
        self.stamps -= due
        if frame.pts in due:
            frame.key_frame = False  # it mends nothing
        return bool(due)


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
