"""The frames that a model is to look at, each with the motion since the one before."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cvtool.media.frame import Frame
from cvtool.media.sampling import Sampling
from cvtool.media.video import Video, VideoFrame
from cvtool.motion.extraction import Extractor, Request
from cvtool.motion.field import MACROBLOCK, Field, Flags
from cvtool.motion.grid import Grid
from cvtool.motion.luma import Luma, luma
from cvtool.motion.matching import Floats

# Over more frames than this, vectors add up to little but their errors.
_MOST_FIELDS = 128
# At a cut, the two pictures correlate less than this.
_CUT_CORRELATION = 0.5
# The variance of brightness below which a picture is blank, and so like any other blank one.
_BLANK = 25


@dataclass(frozen=True)
class Passage:
    """What happened between two frames."""

    fields: list[Field] | None = None
    """One for each frame that passed, on the upright picture's macroblocks. None if motion is unknown."""
    moved: Flags | None = None
    """The blocks of the stored picture in which the vectors found movement."""
    is_cut: bool = False


@dataclass(frozen=True)
class Shot:
    frame: Frame
    passage: Passage
    brightness: Luma | None = None


def shots_of(video: Video, sampling: Sampling) -> Iterator[Shot]:
    """`video` must not have begun decoding. Frames that `sampling` leaves out still give their motion."""
    extractor = Extractor(video.decoder, Request(block=MACROBLOCK, pixels=True, gapless=True))
    log = _Log()

    def logged() -> Iterator[VideoFrame]:
        for frame in video.frames():
            field = extractor.extract(frame.decoded).field
            assert field
            log.add(frame, field)
            yield frame

    for frame in sampling.select(logged()):
        assert isinstance(frame, VideoFrame)
        yield Shot(frame, log.take(), luma(frame.decoded))


class _Log:
    def __init__(self) -> None:
        self._latest: tuple[VideoFrame, Floats] | None = None
        self._fields: list[Field] = []
        self._moved: Flags | None = None
        self._is_cut = self._has_gap = False

    def add(self, frame: VideoFrame, stored: Field) -> None:
        thumbnail = np.asarray(Image.fromarray(luma(frame.decoded)).reduce(MACROBLOCK), np.float32)
        latest, self._latest = self._latest, (frame, thumbnail)
        if latest is None or _is_cut(*latest, frame, thumbnail, stored):
            self._is_cut = True
        elif frame.index != latest[0].index + 1 or len(self._fields) == _MOST_FIELDS:
            self._has_gap = True
        elif not self._is_cut:
            self._fields.append(Grid(frame.size, MACROBLOCK).resample(stored, frame.size, frame.orientation))
            self._moved = stored.moving if self._moved is None else stored.moving | self._moved

    def take(self) -> Passage:
        is_known = not (self._is_cut or self._has_gap)
        passage = Passage(self._fields, self._moved) if is_known else Passage(is_cut=self._is_cut)
        self._fields, self._moved = [], None
        self._is_cut = self._has_gap = False
        return passage


def _is_cut(earlier: VideoFrame, before: Floats, frame: VideoFrame, after: Floats, field: Field) -> bool:
    """`before` and `after` are the two frames' thumbnails."""
    if (earlier.size, earlier.orientation) != (frame.size, frame.orientation):
        return True
    if _correlation(before, after) >= _CUT_CORRELATION:
        return False
    if field.valid.any():  # a fast pan is no cut
        across, down = np.rint(np.median(field.motion[field.valid], axis=0) / MACROBLOCK).astype(int)
        before = np.roll(before, (down, across), (0, 1))
    return _correlation(before, after) < _CUT_CORRELATION


def _correlation(first: Floats, second: Floats) -> float:
    covariance = ((first - first.mean()) * (second - second.mean())).mean() + _BLANK
    return float(covariance / np.sqrt((first.var() + _BLANK) * (second.var() + _BLANK)))
