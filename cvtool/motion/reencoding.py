"""Vectors for codecs that export none: each frame goes through H.264 and back, in memory."""

import io
from collections.abc import Iterable
from fractions import Fraction

import av
from av.video.frame import PictureType

from cvtool.media.frame import Pixels
from cvtool.media.video_writer import Encoding, write_clip
from cvtool.motion.luma import Luma
from cvtool.motion.vectors import EXPORT_OPTIONS, SKIP_PIXEL_OPTIONS, Vectors

# One reference and no B-frames, so that every vector spans exactly one frame. Of the rest of the
# encoder only the motion search matters: nobody sees the pictures.
_X264_OPTIONS = {
    "preset": "ultrafast",
    "tune": "zerolatency",
    "qp": "24",
    "x264-params": "bframes=0:ref=1:keyint=infinite:scenecut=0:me=hex:merange=32:subme=2:partitions=p8x8",
}
COPY_RATE = 25
_COPY = Encoding(
    "libx264",
    "yuv420p",
    {"preset": "superfast", "crf": "20", "x264-params": "bframes=0:ref=1:keyint=32:scenecut=0:me=hex"},
)


def copy_with_vectors(pictures: Iterable[Pixels]) -> bytes:
    """An MP4 at `COPY_RATE` that is good to look at, has vectors, and is quick to seek in."""
    file = io.BytesIO()
    write_clip(file, pictures, COPY_RATE, _COPY)
    return file.getvalue()


class Reencoder:
    """For consecutive frames of one size."""

    def __init__(self, first: Luma) -> None:
        self._encoder = av.CodecContext.create("libx264", "w")
        self._encoder.height, self._encoder.width = first.shape
        self._encoder.pix_fmt = "gray"
        self._encoder.time_base = Fraction(1, 25)
        self._encoder.options = dict(_X264_OPTIONS)
        self._decoder = av.CodecContext.create("h264", "r")
        self._decoder.options = {**EXPORT_OPTIONS, **SKIP_PIXEL_OPTIONS}
        self._encoder.thread_count = self._decoder.thread_count = 1
        self._count = 0

    def vectors(self, picture: Luma, as_key_frame: bool) -> Vectors:
        frame = av.VideoFrame.from_ndarray(picture, "gray")
        frame.pts = self._count
        frame.pict_type = PictureType.I if as_key_frame else PictureType.NONE
        self._count += 1
        (packet,) = self._encoder.encode(frame)
        (decoded,) = self._decoder.decode(packet)
        return Vectors.of(decoded, "h264")
