"""Decodes only what the wanted frames build on, in H.264 and HEVC.

The packets from one key frame to the next tell each frame's number and time. Of those, the decoder gets none
after the last wanted frame, and none that is neither wanted nor referred to. A group in which anything is
out of the ordinary is decoded whole.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import av

from cvtool.media.cuts import MOST_HELD_PACKETS, Cuts
from cvtool.media.decoding import FrameHeader, Packet

Decode = Callable[[Iterable[Packet]], Iterator[av.VideoFrame | None]]
Foresee = Callable[[list[FrameHeader]], list[bool]]
"""Which of the next frames, in display order, are wanted."""

_FURTHEST_REORDERING = 32
# FFmpeg's field orders. In any other, a packet may be half of a frame.
_UNKNOWN, _PROGRESSIVE = 0, 1


def can_skim(decoder: av.VideoCodecContext) -> bool:
    return decoder.name in ("h264", "hevc") and decoder.field_order in (_UNKNOWN, _PROGRESSIVE)


def skim(
    decoder: av.VideoCodecContext, packets: Iterator[Packet], decode: Decode, foresee: Foresee
) -> Iterator[av.VideoFrame | FrameHeader | None]:
    """What `decode` would give, but with a header in place of each frame that is passed over."""
    cuts = Cuts(decoder)
    for group in _groups(packets, cuts, decoder.name == "hevc"):
        shown, spare = group.packets + group.next_key[1:], cuts.unreferenced(group.in_decoding_order)
        if group.is_ordinary(bool(spare and decoder.has_b_frames)):
            shown.sort(key=_stamp)
            size = decoder.width, decoder.height
            headers = [
                FrameHeader(each.pts, each.dts, each.duration or 0, size, each is shown[0], False, None)
                for each in shown
            ]
            wanted = {
                each.pts for each, is_wanted in zip(headers, foresee(headers), strict=True) if is_wanted
            }
            needed = [each for each in group.in_decoding_order if each.pts in wanted or each.pts not in spare]
            while needed and needed[-1].pts not in wanted:
                needed.pop()
            yield from _merged(headers, needed, group.own(decode(needed)) if needed else ())
        else:
            yield from group.own(decode(chain(group.in_decoding_order, group.rest)))
        decoder.flush_buffers()


@dataclass
class _Group:
    """The frames from a key frame up to the next, in display order."""

    packets: list[Packet] = field(default_factory=list)
    starts_clean: bool = False
    next_key: list[Packet] = field(default_factory=list)
    """In an open group: that key frame, and the frames that are decoded after it but shown before."""
    rest: Iterable[Packet] = ()
    """All that is left of the video, if the group is too long to hold."""

    @property
    def in_decoding_order(self) -> list[Packet]:
        return self.packets + self.next_key

    def is_ordinary(self, expects_reordering: bool) -> bool:
        """Whether each packet is a frame, whose timestamp tells when it is shown."""
        packets = self.in_decoding_order
        if not self.starts_clean or self.rest or any(each.is_corrupt or each.is_discard for each in packets):
            return False
        stamps = [each.pts for each in packets if each.pts is not None]
        order = sorted(range(len(stamps)), key=stamps.__getitem__)
        moves = [abs(place - decoded) for place, decoded in enumerate(order)]
        # A stream that was put in its container without display times has its decoding times there.
        is_plausible = expects_reordering <= max(moves, default=0) <= _FURTHEST_REORDERING
        has_keys_outermost = order[:1] == [0] and (not self.next_key or order[-1] == len(self.packets))
        return len(set(stamps)) == len(packets) and is_plausible and has_keys_outermost

    def own(self, frames: Iterator[av.VideoFrame | None]) -> Iterator[av.VideoFrame | None]:
        return (each for each in frames if not (each and self.next_key and each.pts == self.next_key[0].pts))


def _groups(packets: Iterator[Packet], cuts: Cuts, may_be_open: bool) -> Iterator[_Group]:
    group, ahead = _Group(), list[Packet]()
    for packet in chain(packets, [None]):
        if ahead and not (packet and may_be_open and _stamp(packet) < _stamp(ahead[0])):
            group.next_key = ahead if len(ahead) > 1 else []
            yield group
            group, ahead = _Group(ahead[:1], starts_clean=True), []
        if packet is None:
            break
        is_cut = cuts.can_start_at(packet)
        group.starts_clean |= is_cut and not group.packets
        (ahead if ahead or (is_cut and group.packets) else group.packets).append(packet)
        if len(group.packets) + len(ahead) > MOST_HELD_PACKETS:
            group.rest = chain(ahead, packets)
            break
    yield group


def _merged(
    headers: list[FrameHeader], needed: list[Packet], frames: Iterable[av.VideoFrame | None]
) -> Iterator[av.VideoFrame | FrameHeader | None]:
    waiting, sent = deque(headers), {packet.pts for packet in needed}

    def before(stamp: float) -> Iterator[FrameHeader | None]:
        """A frame that went into the decoder and never came out is a loss."""
        while waiting and _stamp(waiting[0]) <= stamp:
            if (header := waiting.popleft()).pts != stamp:
                yield None if header.pts in sent else header

    for frame in frames:
        if frame:
            yield from before(_stamp(frame))
        yield frame
    yield from before(math.inf)


def _stamp(timed: "Packet | FrameHeader | av.VideoFrame") -> int:
    return timed.pts or 0
