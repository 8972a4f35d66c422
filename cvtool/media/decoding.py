"""Packets to frames, and what is known about a frame apart from its pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeAlias

import av

from cvtool.media.frame import Size
from cvtool.media.orientation import Orientation

Packet: TypeAlias = "av.Packet[av.VideoStream]"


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
    """Frames in display order, with None wherever what follows may build on a frame that was lost."""
    key_is_pending = lost_since_key = False
    for packet in chain(packets, [None]):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            lost_since_key = key_is_pending
            yield None
            continue
        if packet is not None and packet.is_keyframe:
            key_is_pending, lost_since_key = True, False
        for frame in frames:
            yield frame
            if frame.key_frame:
                # Reordering lets a key frame out after later packets went in: it does not mend those.
                if lost_since_key:
                    yield None
                key_is_pending = lost_since_key = False
