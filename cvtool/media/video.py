"""Reads videos with FFmpeg: upright frames in display order, with true times."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from types import SimpleNamespace
from typing import BinaryIO, cast
from weakref import finalize

import av
from av.container import InputContainer

from cvtool.errors import InputError, reason
from cvtool.media.clock import Clock
from cvtool.media.frame import MAX_PIXELS, Frame, Pixels, Size, check_size
from cvtool.media.orientation import Orientation
from cvtool.media.truncation import is_cut_short

# Real containers only, and no protocol at all: a playlist or concat script opens nothing.
_OPEN_OPTIONS = {
    "format_whitelist": "asf,av1,avi,dhav,dv,flv,h263,h264,hevc,ivf,live_flv,m4v,matroska,mjpeg,mov,"
    "mpeg,mpegts,mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,vc1,yuv4mpegpipe,jpeg_pipe",
    "protocol_whitelist": "none",
}
# By default FFmpeg studies five seconds of a live stream before it gives the first frame.
_LIVE_OPTIONS = {"analyzeduration": "500000"}


class VideoFrame(Frame):
    index: int
    time: float

    def __init__(self, video: "Video", decoded: av.VideoFrame, index: int) -> None:
        self.video = video
        self.decoded = decoded
        self.index = index
        self.exact_time, self.duration = video.clock.advance(decoded)
        self.origin: Fraction = video.clock.origin
        self.time = float(self.exact_time)
        self.progress = video.progress(self.time)
        self.pixel_count = decoded.width * decoded.height
        self.orientation = video.orientation

    @property
    def size(self) -> Size:
        return self.orientation.size((self.decoded.width, self.decoded.height))

    def pixels(self, size: Size | None = None) -> Pixels:
        width, height = self.orientation.size(size or self.size)
        stored = self.decoded.to_ndarray(width=width, height=height, format="rgb24", threads=1)
        return self.orientation.upright(cast(Pixels, stored)).copy()


class Video:
    """An open video. It closes `file` once neither it nor any of its frames is in use."""

    def __init__(self, file: BinaryIO, threads: int = 1, keep_sound: bool = False) -> None:
        finalize(self, file.close)
        self._cut_short = file.seekable() and is_cut_short(file)
        self.container = _open_container(file)
        finalize(self, self.container.close)
        self.stream = _main_video_stream(self.container)
        self.decoder = self.stream.codec_context
        check_size(self.decoder.width, self.decoder.height)
        self.decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self.decoder.thread_count = threads
        # Frame threads hold frames back until more arrive, which would delay a live stream.
        self.decoder.thread_type = "AUTO" if file.seekable() else "SLICE"
        self.clock = Clock(self.stream)
        self.orientation = Orientation()
        self.sound_streams = list(self.container.streams.audio) if keep_sound else []
        self.sound: deque[av.Packet] = deque()  # type: ignore[type-arg]
        """Packets of `sound_streams` read so far. Whoever asked to keep them must take them out."""
        self._damage: str | None = None

    def frames(self) -> Iterator[VideoFrame]:
        """Every good frame; then InputError if any were damaged or missing."""
        index, first_loss, recovering = 0, None, False
        for decoded in self._decode():
            if decoded is None or decoded.is_corrupt:
                # A recording of a live stream may begin between key frames. That is no damage.
                if index and first_loss is None:
                    first_loss = index
                recovering = True
            if decoded is None:
                continue
            # Frames build on those before them, so damage lasts until the next key frame.
            recovering = recovering and (decoded.is_corrupt or not decoded.key_frame)
            if not recovering:
                if index == 0 or (decoded.key_frame and decoded.rotation):
                    self.orientation = Orientation.of(decoded)
                yield VideoFrame(self, decoded, index)
            index += bool(index) or not recovering
        if index == 0:
            raise InputError("damaged video: no frame can be decoded")
        if self._damage:
            raise InputError(f"damaged video: {self._damage} after frame {index - 1}")
        if first_loss is not None:
            raise InputError(f"damaged video: frames are lost from frame {first_loss}")

    def progress(self, time: float) -> float:
        length = self.container.duration
        return min(1, time * av.time_base / length) if length and length > 0 else 0

    def packets(self) -> Iterator[av.Packet]:  # type: ignore[type-arg]
        """The video stream's packets, up to where the container ends or breaks off."""
        count = 0
        try:
            for packet in self.container.demux(self.stream, *self.sound_streams):
                if packet.size and packet.stream is not self.stream:
                    self.sound.append(packet)
                elif packet.size:
                    count += 1
                    yield packet
        except (av.FFmpegError, OSError) as error:
            self._damage = f"it cannot be read ({reason(error)})"
        listed = len(self.stream.index_entries) if "mov" in self.container.format.name else 0
        if self._cut_short or count < listed:
            self._damage = "the file is cut short"

    def _decode(self) -> Iterator[av.VideoFrame | None]:
        """Decoded frames, with None wherever one was lost."""
        for packet in self.packets():
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame] | list[None]:  # type: ignore[type-arg]
        try:
            return self.decoder.decode(packet)
        except av.FFmpegError:
            return [None]


def _open_container(file: BinaryIO) -> InputContainer:
    # FFmpeg gets no name, so that only the content decides what the file is.
    nameless = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell, seekable=file.seekable)
    options = _OPEN_OPTIONS if file.seekable() else _OPEN_OPTIONS | _LIVE_OPTIONS
    try:
        return av.open(nameless, "r", container_options=options, metadata_errors="replace")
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
