"""Where something moves against the rest of the picture, from a frame's vectors alone.

`FieldEstimator` would settle how many frames each vector spans, but takes ten times as long. To find a
subject it is enough to compare each block with the usual one of its frame.
"""

from collections.abc import Iterable

import numpy as np

from cvtool.media.video import VideoFrame
from cvtool.motion.field import MACROBLOCK, painted
from cvtool.motion.matching import Floats
from cvtool.motion.vectors import Vectors

# In pixels. Less is rounding; and one false match must not outweigh a whole slow object.
_LEAST, _MOST = 0.5, 4
# A longer vector in the camera's direction may only point at a frame that is further away.
_TRUST_IN_LONGER = 0.1


def subject_motion(frames: Iterable[VideoFrame]) -> Floats | None:
    """From 0 to 1 for each block of the upright picture, by the first of `frames` that has vectors."""
    for frame in frames:
        vectors = Vectors.of(frame.decoded, frame.video.decoder.codec.canonical_name)
        if vectors.is_informative:
            width, height = frame.header.stored_size
            shape = -(-height // MACROBLOCK), -(-width // MACROBLOCK)
            return frame.orientation.upright(_departures(vectors, shape))
    return None


def _departures(vectors: Vectors, shape: tuple[int, int]) -> Floats:
    covered, coded = painted(vectors, shape, MACROBLOCK)
    shifts = coded.view(np.complex64)[..., 0]
    moves = shifts != 0
    is_still = covered & ~(moves[0] | moves[1])
    least = np.full(shape, _MOST, np.float32) * covered
    for direction in range(1 + (vectors.type == "B")):
        used = moves[direction] | is_still
        if (own := shifts[direction][used]).size:
            camera = complex(_median(own.real), _median(own.imag))
            away = own - camera
            if camera:
                away *= abs(camera) / camera  # the real part now lies along the camera's motion
                away.real[away.real > 0] *= _TRUST_IN_LONGER
            least[used] = np.minimum(least[used], np.abs(away))
    departures: Floats = (least - _LEAST).clip(min=0) / (_MOST - _LEAST)
    return departures


def _median(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])  # a fifth of the time that `np.median` takes
