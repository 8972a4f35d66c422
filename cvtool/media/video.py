"""Reads videos with FFmpeg: upright frames in display order, with true times."""

import logging
import math
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from fractions import Fraction
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple, cast
from weakref import finalize

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from cvtool.errors import InputError, reason
from cvtool.media.clock import Clock, Reading
from cvtool.media.decoding import FrameHeader, Packet, decode, placing_losses
from cvtool.media.frame import MAX_PIXELS, Frame, Pixels, Size, check_size
from cvtool.media.orientation import Orientation
from cvtool.media.sampling import Wanted
from cvtool.media.skimming import can_skim, skim
from cvtool.media.threads import CheckedThreads, threads_hide_damage
from cvtool.media.truncation import is_cut_short
from cvtool.media.watchdog import Watched, each_watched

_log = logging.getLogger(__name__)

# Real containers only, and no protocol at all: a playlist or concat script opens nothing.
_OPEN_OPTIONS = {
    "format_whitelist": "asf,av1,avi,dhav,dv,flv,h263,h264,hevc,ivf,live_flv,m4v,matroska,mjpeg,mov,"
    "mpeg,mpegts,mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,vc1,yuv4mpegpipe,jpeg_pipe",
    "protocol_whitelist": "none",
}
# By default FFmpeg studies five seconds of a live stream before it gives the first frame.
_LIVE_OPTIONS = {"analyzeduration": "500000"}

KeyFrame = tuple[float, int]
"""Its time, and its place in the file."""


class _Scaling(threading.local):
    """Setting a scaler up takes longer than using it on a small frame, so each thread keeps one."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_scaling = _Scaling()


class VideoFrame(Frame):
    index: int
    time: float

    def __init__(self, video: "Video", header: FrameHeader, decoded: av.VideoFrame | None) -> None:
        """The frame that `video` has just accepted. `decoded` is None if its pixels were not kept."""
        self.video = video
        self.header = header
        self._decoded = decoded
        self.index = video.frame_count - 1
        self.previous_time, self.previous_end = video.clock.latest, video.clock.end
        self.exact_time, self.duration = video.clock.advance(header)
        self.origin: Fraction = video.clock.origin
        self.time = float(self.exact_time)
        self.progress = video.progress(self.time)
        self.pixel_count = header.stored_size[0] * header.stored_size[1]
        self.orientation = video.orientation

    @property
    def decoded(self) -> av.VideoFrame:
        assert self._decoded is not None
        return self._decoded

    @property
    def size(self) -> Size:
        return self.orientation.size(self.header.stored_size)

    def pixels(self, size: Size | None = None) -> Pixels:
        width, height = self.orientation.size(size or self.size)
        converted = _scaling.reformatter.reformat(self.decoded, width, height, "rgb24", threads=1)
        # Turning runs of three bytes is twice as fast as turning with a channel axis.
        upright = self.orientation.upright(converted.to_ndarray().view("V3"))
        is_shared = converted is self.decoded
        return np.array(upright, order="C", copy=is_shared or None).view(np.uint8)


class Position(NamedTuple):
    """All that a video has learnt from the frames so far."""

    frame_count: int
    first_loss: int | None
    orientation: Orientation
    clock: Reading


class Video:
    """An open video. It closes `file` once neither it nor any of its frames is in use."""

    def __init__(self, file: BinaryIO, threads: int = 1, keep_sound: bool = False) -> None:
        finalize(self, file.close)
        self._is_live = not file.seekable()
        self._cut_short = file.seekable() and is_cut_short(file)
        self.container = _open_container(file)
        finalize(self, self.container.close)
        self.stream = _main_video_stream(self.container)
        self.decoder = self.stream.codec_context
        check_size(self.decoder.width, self.decoder.height)
        self.decoder.options = {"max_pixels": str(MAX_PIXELS)}
        # H.264's threads hide damage among B-frames, unless they can be checked: see `threads.py`.
        is_unchecked = self._is_live or (self.decoder.has_b_frames and not self._has_display_times)
        self.decoder.thread_count = 1 if self.decoder.name == "h264" and is_unchecked else threads
        # Frame threads hold frames back until more arrive, which would delay a live stream.
        self.decoder.thread_type = "AUTO" if file.seekable() else "SLICE"
        self.clock = Clock(self.stream)
        self.orientation = Orientation()
        self.sound_streams = list(self.container.streams.audio) if keep_sound else []
        self.sound: deque[av.Packet] = deque()  # type: ignore[type-arg]
        """Packets of `sound_streams` read so far. Whoever asked to keep them must take them out."""
        self.frame_count = 0
        """Frames so far, damaged ones included."""
        self.key_frames: list[KeyFrame] = []
        """Of a bare stream, once it has been measured."""
        self._damage: str | None = None
        self._first_loss: int | None = None
        self._recovering = False
        self._has_sought = self.has_moved = False

    @property
    def stated_seconds(self) -> float | None:
        if self._is_bare:  # FFmpeg would guess from the bit rate
            return None
        stream, whole = self.stream, self.container.duration
        seconds = float(stream.duration * self.clock.tick) if stream.duration else (whole or 0) / av.time_base
        return seconds if seconds > 0 else None

    def measured_seconds(self) -> float:
        """May use the video up. A container's own length may count in sound, or the time before the start."""
        if not (stated := self.stated_seconds):
            time = 0.0
            for packet in self.packets():
                if self._is_bare and packet.is_keyframe and packet.pos is not None:
                    self.key_frames.append((time, packet.pos))
                time += self.seconds_of(packet)
            return time
        first, ends = self.stream.start_time or 0, list[int]()
        if not self.stream.duration:
            self.has_moved = True
            with suppress(av.FFmpegError):
                self.container.seek(first + round(stated / self.clock.tick), stream=self.stream)
                packets = self.container.demux(self.stream)
                ends += (each.pts + (each.duration or 0) for each in packets if each.pts is not None)
        return float((max(ends) - first) * self.clock.tick) if ends else stated

    @property
    def mean_rate(self) -> float:
        return float(min(self.stream.average_rate or self.clock.rate, self.clock.rate))

    def seconds_of(self, packet: Packet) -> float:
        return float(packet.duration * self.clock.tick) if packet.duration else 1 / self.mean_rate

    def seek(self, seconds: float, key_frames: Sequence[KeyFrame]) -> None:
        """Before any frame is taken, moves near that time. Frames keep their times, but count from there.

        A bare stream has no index but the `key_frames` that measuring it found.
        """
        first, reached, self.has_moved = self.stream.start_time or 0, seconds, True
        if self._is_bare:
            earlier = bisect_right(key_frames, (seconds, math.inf))
            reached, position = key_frames[earlier - 1] if earlier else (0, 0)
            self.container.seek(position, unsupported_byte_offset=True)
        else:
            self.container.seek(first + round(seconds / self.clock.tick), stream=self.stream)
        self._has_sought = True
        if entries := self.stream.index_entries:  # packets can no longer be counted against the index
            self._cut_short |= entries[-1].pos + entries[-1].size > (self.container.size or math.inf)
        self.clock.resume(first * self.clock.tick, Fraction(reached))

    @property
    def _is_bare(self) -> bool:
        """Whether it is a stream in no container, and so without timestamps."""
        return av.format.Flags.no_timestamps in av.format.Flags(self.container.format.flags)

    @property
    def _has_display_times(self) -> bool:
        return not self._is_bare and self.container.format.name != "avi"

    def frames(self, wanted: Wanted | None = None) -> Iterator[VideoFrame]:
        """Every good frame, or at least the `wanted` ones; then InputError if any were damaged or missing."""
        decoder, packets = self.decoder, self.packets()
        decoded = CheckedThreads(decoder).decode if threads_hide_damage(decoder) else partial(decode, decoder)
        items: Iterator[av.VideoFrame | FrameHeader | None]
        if wanted and self._has_display_times and not self._is_live and can_skim(decoder):
            items = skim(decoder, packets, decoded, partial(self._foresee, wanted))
        else:
            items = decoded(packets)
        for item in items:
            header = FrameHeader.of(item) if isinstance(item, av.VideoFrame) else item
            if self.accept(header) and header:
                if isinstance(item, av.VideoFrame):
                    yield VideoFrame(self, header, item)
                else:
                    self.clock.advance(header)
        self.check_whole()

    def _foresee(self, wanted: Wanted, headers: list[FrameHeader]) -> list[bool]:
        clock = copy(self.clock)
        times = [clock.latest, *(float(clock.advance(header)[0]) for header in headers)]
        return [wanted(index, *pair) for index, pair in enumerate(pairwise(times), self.frame_count)]

    def accept(self, header: FrameHeader | None) -> bool:
        """Counts the next frame in display order, or None for a loss, and tells whether it is good."""
        if header is None or header.is_corrupt:
            # A recording of a live stream may begin between key frames. That is no damage.
            if self.frame_count and self._first_loss is None:
                self._first_loss = self.frame_count
            if self._is_live and self.frame_count and not self._recovering:  # its end may never come
                _log.warning(f"the stream is damaged at frame {self.frame_count}; waiting for a key frame")
            self._recovering = True
        elif header.is_key:  # frames build on those before them, so damage lasts until here
            self._recovering = False
        if header is not None:
            self.orientation = header.orientation or self.orientation
            if self.frame_count or not self._recovering:
                self.frame_count += 1
                if self._recovering and header.pts is None:  # then time is the sum of all durations
                    self.clock.advance(header)
        return not self._recovering

    def position(self) -> Position | None:
        """None in the midst of damage."""
        position = Position(self.frame_count, self._first_loss, self.orientation, self.clock.reading)
        return None if self._recovering else position

    def go_on_from(self, position: Position) -> None:
        """For a caller that passes over the packets of the frames before it."""
        self.frame_count, self._first_loss, self.orientation, self.clock.reading = position

    def check_whole(self) -> None:
        """After the last frame, raises InputError if any were damaged or missing."""
        if self.frame_count == 0:
            raise InputError("damaged video: no frame can be decoded")
        if self.damage:
            raise self.damage

    @property
    def damage(self) -> InputError | None:
        """Among the frames so far. After a seek, their numbers are not known."""
        if self._damage:
            place = "" if self._has_sought else f" after frame {self.frame_count - 1}"
            return InputError(f"damaged video: {self._damage}{place}")
        if self._first_loss is not None:
            place = "" if self._has_sought else f" from frame {self._first_loss}"
            return InputError(f"damaged video: frames are lost{place}")
        return None

    def progress(self, time: float) -> float:
        length = self.container.duration
        return min(1, time * av.time_base / length) if length and length > 0 else 0

    def packets(self) -> Iterator[Packet]:
        """The video stream's packets, up to where the container ends or breaks off."""
        self.has_moved = True
        return placing_losses(self._demux()) if self.container.format.name == "mpegts" else self._demux()

    def _demux(self) -> Iterator[Packet]:
        count, packets = 0, self.container.demux(self.stream, *self.sound_streams)
        marks_damage = self.container.format.name != "mpjpeg"  # which marks whole pictures near its end
        torn: list[Packet] = []  # a corrupt packet waits: if it is the last, all before it are good
        try:
            for packet in packets if self._is_live else each_watched(packets):
                if packet.size and packet.stream is not self.stream:
                    self.sound.append(packet)
                elif packet.size:
                    count += 1
                    packet.is_corrupt &= marks_damage
                    yield from torn
                    torn = [cast(Packet, packet)] if packet.is_corrupt else []
                    if not torn:
                        yield cast(Packet, packet)
        except (av.FFmpegError, OSError) as error:
            self._damage = f"it cannot be read ({reason(error)})"
        listed = len(self.stream.index_entries) if "mov" in self.container.format.name else 0
        if self._cut_short or torn or (count < listed and not self._has_sought):
            self._damage = "the file is cut short"


def _open_container(file: BinaryIO) -> InputContainer:
    # FFmpeg gets no name, so that only the content decides what the file is.
    nameless = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell, seekable=file.seekable)
    options = _OPEN_OPTIONS if file.seekable() else _OPEN_OPTIONS | _LIVE_OPTIONS
    try:
        with Watched() if file.seekable() else nullcontext():
            return av.open(nameless, "r", container_options=options)
    except (av.FFmpegError, OSError) as error:
        raise InputError("not an image or video, or its header is damaged") from error


def _main_video_stream(container: InputContainer) -> av.VideoStream:
    cover_art = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams:
        raise InputError("the file holds no video")
    best = container.streams.best("video")
    stream = best if best in streams else streams[0]
    if stream.codec_context is None:
        raise InputError("the video's codec is not one that FFmpeg can decode")
    return stream
