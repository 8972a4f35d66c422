"""Decoded frames to their motion, by whichever route their codec allows."""

from dataclasses import dataclass
from typing import Literal

import av

from cvtool.media.decoding import FrameHeader
from cvtool.media.video import Position, Video, VideoFrame
from cvtool.motion.field import Field, FieldEstimator
from cvtool.motion.hosts import Estimate, Host, here
from cvtool.motion.luma import luma
from cvtool.motion.reencoding import Reencoder
from cvtool.motion.vectors import EXPORT_OPTIONS, EXPORTING_CODECS, SKIP_PIXEL_OPTIONS, FrameType, Vectors

Origin = Literal["codec", "reencoded"]


@dataclass(frozen=True)
class Request:
    """What to work out and keep, beyond each frame's type and count of vectors."""

    mean: bool = False
    vectors: bool = False
    block: int | None = None
    """Asks for a field, on blocks of this size: 16 or 8."""
    pixels: bool = False
    reencode: bool = False
    """Even if the codec has vectors of its own."""
    gapless: bool = False
    """Gives key frames a field too, and re-encodes once they turn out to be all that there is."""


@dataclass(slots=True)
class Motion:
    """One frame's. What the request did not ask for is None."""

    header: FrameHeader
    type: FrameType
    origin: Origin
    count: int
    mean: float | None
    vectors: Vectors | None
    field: Field | None
    decoded: av.VideoFrame | None

    @property
    def weight(self) -> int:
        """Roughly the bytes that it holds."""
        width, height = self.header.stored_size
        vectors = self.vectors.rows.nbytes if self.vectors else 0
        field = self.field.motion.nbytes if self.field else 0
        return vectors + field + (2 * width * height if self.decoded else 0)


@dataclass(frozen=True)
class Place:
    """The start of a segment, where reading can be taken up again."""

    segment: int
    position: Position


class MotionFrame(VideoFrame):
    def __init__(self, video: Video, motion: Motion, place: Place | None) -> None:
        super().__init__(video, motion.header, motion.decoded)
        self.motion = motion
        self.place = place
        """That of its segment."""


class Extractor:
    """Sets up an unopened decoder, and then takes the frames that it gives, in order."""

    def __init__(self, decoder: av.VideoCodecContext, request: Request, host: Host = here) -> None:
        self._request = request
        self._host = host
        self._codec = decoder.codec.canonical_name
        self._reencodes = request.reencode or self._codec not in EXPORTING_CODECS
        self._reencoder: Reencoder | None = None
        self._estimate: Estimate | None = None
        self._previous: FrameHeader | None = None
        # With threads of its own, a decoder exports vectors that it has not finished decoding.
        if not (self._reencodes and request.gapless):
            decoder.thread_count = 1
        if not self._reencodes:
            needs_pixels = request.pixels or request.block
            decoder.options = decoder.options | EXPORT_OPTIONS | ({} if needs_pixels else SKIP_PIXEL_OPTIONS)

    def extract(self, decoded: av.VideoFrame) -> Motion:
        request, header = self._request, FrameHeader.of(decoded)
        previous, self._previous = self._previous, header
        if previous is None or previous.stored_size != header.stored_size:
            self._start_over(decoded)
        elif request.gapless and header.is_key and previous.is_key and not self._reencoder:
            self._reencodes, self._reencoder = True, Reencoder(luma(decoded))
        if self._reencoder:
            # Key frames stay where they were, unless there is nothing else, as in Motion JPEG.
            as_key_frame = header.is_key and not (request.gapless or (previous and previous.is_key))
            vectors = self._reencoder.vectors(luma(decoded), as_key_frame)
        else:
            vectors = Vectors.of(decoded, self._codec)
        if request.gapless and vectors.type == "I":
            vectors = Vectors("P", vectors.rows, is_informative=False)
        return Motion(
            header,
            vectors.type,
            "reencoded" if self._reencodes else "codec",
            len(vectors.rows),
            vectors.mean_length() if request.mean else None,
            vectors if request.vectors else None,
            self._estimate(luma(decoded), vectors) if self._estimate else None,
            decoded if request.pixels else None,
        )

    def _start_over(self, decoded: av.VideoFrame) -> None:
        if self._reencodes:
            self._reencoder = Reencoder(luma(decoded))
        if self._request.block:
            self._estimate = self._host(FieldEstimator(luma(decoded), self._request.block, self._reencodes))
