"""Writes a video whose frames keep the times, and the sound, of the video they came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import BinaryIO

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from cvtool.cores import available_cores
from cvtool.media.frame import Pixels
from cvtool.media.sound import SoundTrack
from cvtool.media.video import VideoFrame

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_TICK = Fraction(1, 90_000)
_BT709 = 1


@dataclass(frozen=True)
class Encoding:
    codec: str
    pixel_format: str
    options: Mapping[str, str] = field(default_factory=dict)


H264 = Encoding("libx264", "yuv420p", {"preset": "veryfast", "crf": "19"})
VP9 = Encoding(
    "libvpx-vp9", "yuv420p", {"deadline": "realtime", "cpu-used": "8", "row-mt": "1", "crf": "24", "b": "0"}
)


def lossless(pixel_format: str) -> Encoding:
    """For ids and transparency. Video editors open PNG frames in a .mov file."""
    return Encoding("png", pixel_format, {"compression_level": "2", "pred": "none"})


def write_clip(file: BinaryIO, pictures: Iterable[Pixels], rate: int, encoding: Encoding = H264) -> None:
    """An MP4 of RGB pictures that have one size with even sides. Its bytes depend on them alone."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(encoding.codec, rate, dict(encoding.options))
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.pix_fmt, codec.thread_count = encoding.pixel_format, 1
        for index, picture in enumerate(pictures):
            if index == 0:
                codec.height, codec.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))


class VideoWriter:
    """Frames are stored upright, at the size of the first one. No metadata is carried over."""

    def __init__(
        self, file: BinaryIO, suffix: str, first: VideoFrame, encoding: Encoding | None = None
    ) -> None:
        encoding = encoding or (VP9 if suffix == ".webm" else H264)
        # An MP4 file is finished by seeking back, so a pipe gets Matroska.
        container = CONTAINERS[suffix] if file.seekable() else "matroska"
        self._container = av.open(file, "w", format=container)
        self._stream = _add_video_stream(self._container, first, encoding)
        self.size, self._is_yuv = first.size, encoding.pixel_format.startswith("yuv")
        self._sound = SoundTrack(self._container, first.video)
        self._reformatter = VideoReformatter()
        self._durations: dict[int | None, int] = {}
        self._last_tick = -1
        self._origin = first.origin
        self._clock = first.video.clock

    def add(self, picture: av.VideoFrame | np.ndarray, like: VideoFrame) -> None:
        """Shows `picture` (RGB, if an array) at the time of the frame `like`."""
        if isinstance(picture, np.ndarray):
            picture = av.VideoFrame.from_numpy_buffer(picture, "rgb24")
        if self._is_yuv:
            picture = self._reformatter.reformat(
                picture,
                *self.size,
                self._stream.codec_context.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1 + available_cores() // 4,  # the encoder keeps the rest busy
            )
        picture.pts = self._last_tick = max(round(like.exact_time / _TICK), self._last_tick + 1)
        picture.time_base = _TICK
        self._durations[picture.pts] = round(like.duration / _TICK)
        self._origin = like.origin
        self._encode(picture)
        self._sound.copy(self._origin, until=like.exact_time)

    def close(self) -> None:
        # If frames were passed over at the end, the last one shown lasts as long as they did.
        self._durations[self._last_tick] = round(self._clock.end / _TICK) - self._last_tick
        self._encode(None)
        self._sound.finish(self._origin)
        self._container.close()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)


def _add_video_stream(container: OutputContainer, first: VideoFrame, encoding: Encoding) -> av.VideoStream:
    stream = container.add_stream(encoding.codec, first.video.clock.rate, dict(encoding.options))
    assert isinstance(stream, av.VideoStream)
    codec = stream.codec_context
    codec.width, codec.height = first.size
    odd = codec.width % 2 or codec.height % 2  # halved colour planes need even sides
    codec.pix_fmt = "yuv444p" if odd and encoding.pixel_format == "yuv420p" else encoding.pixel_format
    codec.time_base = stream.time_base = _TICK
    codec.thread_type, codec.thread_count = "AUTO", available_cores() + 1
    if aspect := first.video.stream.sample_aspect_ratio:
        codec.sample_aspect_ratio = 1 / aspect if first.orientation.swap_axes else aspect
    if encoding.pixel_format.startswith("yuv"):
        codec.colorspace, codec.color_range = _BT709, ColorRange.MPEG
        # Pixels keep the source's primaries and tone curve, HDR included; players need to be told.
        codec.color_primaries, codec.color_trc = first.decoded.color_primaries, first.decoded.color_trc
    return stream
