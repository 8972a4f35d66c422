"""Decodes H.264 with B-frames on several threads, and still gives what one thread would.

Left alone, one of FFmpeg's threads lets out a frame that another has not yet checked for damage. Reordering
by one more frame for each thread rules that out. It also changes which frames are lost, so at the first sign
of damage a single thread takes over, from the last key frame.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import cast

import av

from cvtool.media.cuts import MOST_HELD_PACKETS, Cuts
from cvtool.media.decoding import Packet, decode

# The decoder can hold back 16 frames, but shares its room for them with those that they refer to.
_DEEPEST_REORDERING = 12


def threads_hide_damage(decoder: av.VideoCodecContext) -> bool:
    return decoder.name == "h264" and decoder.has_b_frames and decoder.thread_count > 1


class CheckedThreads:
    def __init__(self, decoder: av.VideoCodecContext) -> None:
        """`decoder` is not yet open."""
        self._decoder, self._cuts = decoder, Cuts(decoder)
        decoder.thread_count = max(1, min(decoder.thread_count, _DEEPEST_REORDERING - decoder.reorder_depth))
        decoder.reorder_depth += decoder.thread_count

    def decode(self, packets: Iterable[Packet]) -> Iterator[av.VideoFrame | None]:
        unread, groups = iter(packets), deque([list[Packet]()])
        given, is_at_start = 0, True  # of the oldest group
        for frame in decode(self._decoder, self._padded(self._kept(unread, groups))):
            if frame is None or sum(map(len, groups)) > MOST_HELD_PACKETS:
                break
            if frame.key_frame and len(groups) > 1 and frame.pts == groups[1][0].pts:
                groups.popleft()
                given, is_at_start = 0, False
            given += 1
            yield frame
        else:
            return
        alone = self._cuts.fresh_decoder()
        alone.thread_count = 1
        again = decode(alone, chain(*groups, unread))
        if not is_at_start:
            again = dropwhile(lambda frame: frame and not frame.key_frame, again)
        yield from islice(again, given, None)

    def _kept(self, packets: Iterator[Packet], groups: deque[list[Packet]]) -> Iterator[Packet]:
        for packet in packets:
            if self._cuts.can_start_at(packet) and packet.pts is not None and groups[-1]:
                groups.append([])
            groups[-1].append(packet)
            yield packet

    def _padded(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Draining lets all frames out at once, so first the threads get packets with nothing in them."""
        self._decoder.skip_frame = "DEFAULT"
        yield from packets
        self._decoder.skip_frame = "ALL"
        yield from [cast(Packet, av.Packet(b"\0"))] * (self._decoder.thread_count - 1)
