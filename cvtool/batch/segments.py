"""Decodes videos in segments, side by side, and gives their frames' motion in order.

One thread reads packets, a pool of single-threaded decoders takes a segment each, and the caller
joins the results. Where a video is cut depends on the video alone, so any number of threads gives the
same output.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from queue import SimpleQueue

import av

from cvtool.batch.channel import Channel
from cvtool.batch.read_ahead import read_ahead
from cvtool.errors import InputError, reason
from cvtool.media.cuts import Cuts
from cvtool.media.decoding import Packet, decode
from cvtool.media.kinds import is_image
from cvtool.media.source import Source
from cvtool.media.video import Video
from cvtool.motion.extraction import Extractor, Motion, MotionFrame, Place, Request
from cvtool.motion.hosts import Hosts

# In packets. Short at first, so that a short video is shared out too; each cut costs a few frames.
_SEGMENT_LENGTHS = (48, 48, 96, 96, 192)
# Packets past its end that a segment may need: B-frames that are shown before the next key frame
# come after it in the stream, and a decoder holds frames back.
_OVERLAP = 40

StartOf = Callable[[Source], Place | None]
"""Where to take a video up, if not at its start."""


def extract_in_order(
    sources: Iterable[Source], request: Request, workers: int, start_of: StartOf = lambda source: None
) -> Generator[tuple[Source, Iterator[MotionFrame]]]:
    """Each source with its good frames, after which a bad one raises InputError."""
    reader = _Reader(request, workers, start_of)
    try:
        with closing(read_ahead(reader.lanes(sources), reader.lookahead)) as lanes:
            for lane in lanes:
                try:
                    with closing(reader.frames(lane)) as frames:
                        yield lane.source, frames
                finally:
                    lane.abandoned = True
                reader.drop_the_rest(lane)
    finally:
        reader.stop()


class _Segment:
    """The frames after one key frame, up to and including a later one, in display order.

    Each key frame at a cut is thus decoded twice. That is what lets open groups of pictures be cut,
    and gives every frame a frame before it to be compared with.
    """

    def __init__(self, video: Video, decoder: av.VideoCodecContext, number: int) -> None:
        self.video = video
        self.number = number
        self.packets: Channel[Packet] = Channel()
        self.results: Channel[Motion | None] = Channel()
        self.failure: Exception | None = None
        self._decoder = decoder

    def run(self, request: Request, hosts: Hosts) -> None:
        decoder = self._decoder
        del self._decoder  # so that its memory goes when it is done, though the results may wait
        decoder.copy_opaque = True
        try:
            with hosts.borrow() as host:
                self._extract(decoder, Extractor(decoder, request, host))
        except av.FFmpegError as error:
            self.failure = InputError(f"its frames cannot be measured ({reason(error)})")
        except Exception as error:
            self.failure = error
        finally:
            self.close()

    def close(self) -> None:
        self.packets.close()
        self.results.close()

    def _extract(self, decoder: av.VideoCodecContext, extractor: Extractor) -> None:
        started = self.number == 0
        for decoded in decode(decoder, self.packets):
            cut = None if decoded is None else decoded.opaque
            if self.results.is_closed:
                return
            if started:
                motion = None if decoded is None else extractor.extract(decoded)
                self.results.put(motion, motion.weight if motion else 0)
            elif decoded is not None and (cut == self.number or decoded.key_frame):
                extractor.extract(decoded)
                started = True
            if cut == self.number + 1:
                return
        if not started:
            self.results.put(None, 0)


def _cut_up(packets: Iterator[Packet], cuts: Cuts) -> Iterator[tuple[Packet, int, int]]:
    """Each packet, the number of its segment, and that segment's length so far."""
    number = length = 0
    for packet in packets:
        wanted = _SEGMENT_LENGTHS[min(number, len(_SEGMENT_LENGTHS) - 1)]
        if cuts.can_start_at(packet) and length >= wanted:
            number, length = number + 1, 0
            packet.opaque = number
        if length or packet.is_keyframe:  # from a key frame, so that the first segment has frames to show
            length += 1
        yield packet, number, length


@dataclass
class _Lane:
    """One input's segments, then None."""

    source: Source
    segments: SimpleQueue[_Segment | None] = field(default_factory=SimpleQueue)
    failure: Exception | None = None
    abandoned: bool = False
    ended: bool = False


class _Reader:
    def __init__(self, request: Request, workers: int, start_of: StartOf) -> None:
        self._request, self._start_of = request, start_of
        self._hosts = Hosts()
        self._pool = ThreadPoolExecutor(workers)
        self.lookahead = 2 * workers + 2
        self._room = threading.Semaphore(self.lookahead)
        self._unfinished: set[_Segment] = set()

    def lanes(self, sources: Iterable[Source]) -> Iterator[_Lane]:
        """Each is handed over empty, and then filled."""
        for source in sources:
            yield (lane := _Lane(source))
            try:
                self._share_out(lane, self._open(source))
            except Exception as error:
                lane.failure = error
            lane.segments.put(None)

    def frames(self, lane: _Lane) -> Generator[MotionFrame]:
        video = None
        while (segment := lane.segments.get()) is not None:
            video = segment.video
            place = Place(segment.number, position) if (position := video.position()) else None
            try:
                for motion in segment.results:
                    if video.accept(motion.header if motion else None) and motion:
                        yield MotionFrame(video, motion, place)
            finally:
                self._retire(segment)
            if segment.failure:
                raise segment.failure
        lane.ended = True
        if lane.failure:
            raise lane.failure
        assert video
        video.check_whole()

    def drop_the_rest(self, lane: _Lane) -> None:
        while not lane.ended and (segment := lane.segments.get()) is not None:
            self._retire(segment)

    def stop(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._room.release()  # wakes the reader, which ends when it finds the pool gone
        for segment in list(self._unfinished):
            segment.close()

    def _open(self, source: Source) -> Video:
        file, signature = source.open()
        if is_image(signature, source.suffix):
            file.close()
            raise InputError("is an image, and only videos have motion vectors")
        return Video(file, keep_sound=self._request.pixels)

    def _share_out(self, lane: _Lane, video: Video) -> None:
        cuts, place = Cuts(video.decoder), self._start_of(lane.source)
        first, decoder = (place.segment, cuts.fresh_decoder()) if place else (0, video.decoder)
        if place:
            video.go_on_from(place.position)
        segment = ending = self._start(lane, _Segment(video, decoder, first))
        try:
            for packet, number, length in _cut_up(video.packets(), cuts):
                if lane.abandoned:
                    break
                if number < first:
                    continue
                if number > segment.number:
                    following = _Segment(video, cuts.fresh_decoder(), number)
                    ending, segment = segment, self._start(lane, following)
                overlaps = ending is not segment and length <= _OVERLAP and not ending.packets.is_closed
                if overlaps:
                    ending.packets.put(packet, packet.size)
                elif ending is not segment:
                    ending.packets.close()
                    ending = segment
                # The new segment may have no decoder running until the one before it has ended.
                segment.packets.put(packet, packet.size, wait=not overlaps)
        finally:
            ending.packets.close()
            segment.packets.close()

    def _start(self, lane: _Lane, segment: _Segment) -> _Segment:
        self._room.acquire()
        self._unfinished.add(segment)
        self._pool.submit(segment.run, self._request, self._hosts)
        lane.segments.put(segment)
        return segment

    def _retire(self, segment: _Segment) -> None:
        segment.close()
        self._unfinished.discard(segment)
        self._room.release()
