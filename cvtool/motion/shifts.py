"""How far the thing in a box has moved, by the cells of a field on macroblocks."""

import numpy as np
from numpy.typing import NDArray

from cvtool.motion.field import MACROBLOCK, Field

Numbers = NDArray[np.float64]

# A box also holds still background, and a flat part of a moving thing can pass for still.
_MOVING_WEIGHT = 3
# The cells that a shift is taken from must be this share of the box.
_LEAST_SHARE = 0.15
# A cell agrees with an expected shift to within so many pixels, and this share of its length.
_SLACK, _RELATIVE_SLACK = 1.0, 0.4


def box_shift(field: Field, box: Numbers, expected: Numbers | None = None) -> Numbers | None:
    """dx and dy since the previous frame, or None if the field does not tell.

    If a shift is `expected`, only the cells that roughly agree with it count.
    """
    (rows, down), (columns, across) = (
        _cells(box[axis], box[axis + 2], field.valid.shape[1 - axis]) for axis in (1, 0)
    )
    motion, shares = field.motion[rows, columns], np.outer(down, across)
    counts = field.valid[rows, columns]
    if expected is not None:
        slack = _SLACK + _RELATIVE_SLACK * np.hypot(*expected)
        counts = counts & (np.linalg.norm(motion - expected, axis=-1) <= slack)
    if shares[counts].sum() <= _LEAST_SHARE * shares.sum():
        return None
    weights = (shares * np.where(field.moving[rows, columns], _MOVING_WEIGHT, 1))[counts]
    return np.array([_weighted_median(values, weights) for values in motion[counts].T])


def _cells(start: float, end: float, count: int) -> tuple[slice, Numbers]:
    """Those that the span touches, and their weights, which are highest in its middle."""
    first, stop = (min(max(0, int(edge)), count) for edge in (start // MACROBLOCK, -(-end // MACROBLOCK)))
    centres = (np.arange(first, stop, dtype=float) + 0.5) * MACROBLOCK
    return slice(first, stop), np.minimum(centres - start, end - centres) + MACROBLOCK / 2


def _weighted_median(values: NDArray[np.float32], weights: Numbers) -> float:
    order = values.argsort()
    sums = weights[order].cumsum()
    return float(values[order[sums.searchsorted(sums[-1] / 2)]])
