"""Tries candidate shifts for many blocks at once, and keeps the one that the pixels bear out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cvtool.motion.luma import Luma

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_MARGIN = 32
_STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_MOST_STEPS = 6
_SAMPLED_ROWS = 8


class Patches:
    """Every block-sized patch of a picture, including those that hang over its edge."""

    def __init__(self, picture: Luma, block: int) -> None:
        windows = sliding_window_view(np.pad(picture, _MARGIN, "edge"), (block, block))
        self._windows = windows[:, :, :: block // _SAMPLED_ROWS]
        self._last = np.array(windows.shape[1::-1]) - 1

    def at(self, corners: Indices) -> NDArray[np.uint8]:
        """(N, samples) for (N, 2) top left corners, as x and y."""
        x, y = np.minimum(np.maximum(corners + _MARGIN, 0), self._last).T
        return self._windows[y, x].reshape(len(corners), self._windows[0, 0].size)


class Search:
    """For each block of the current frame, the best whole-pixel shift since the previous frame so far.

    A cost is the mean absolute difference in brightness.
    """

    def __init__(self, previous: Patches, current: Patches, corners: Indices) -> None:
        self._previous = previous
        self._corners = corners
        self._blocks = current.at(corners)
        self._all = np.arange(len(corners))
        self.shifts: Indices = np.zeros_like(corners)
        self.still_costs = self._costs(self._all, self.shifts)
        self.costs = self.still_costs.copy()

    def consider(self, candidates: Floats, ratio: float = 1, slack: float = 0) -> None:
        """Takes each of the (N, 2) candidates that costs less than `ratio` × the best + `slack`.

        Zero stands for no candidate, unless there is slack.
        """
        shifts = np.rint(candidates).astype(np.intp)
        is_new = _nonzero(shifts - self.shifts)
        which = np.flatnonzero(is_new if slack else is_new & _nonzero(shifts))
        costs = self._costs(which, shifts[which])
        better = costs < ratio * self.costs[which] + slack
        taken = which[better]
        self.shifts[taken], self.costs[taken] = shifts[taken], costs[better]

    def descend(self) -> Floats:
        """Walks each shift to the nearest minimum. Returns the (4, N) costs one step from there."""
        around = np.empty((len(_STEPS), len(self._all)), np.float32)
        which = self._all
        for remaining in reversed(range(_MOST_STEPS)):
            shifts = self.shifts[which]
            around[:, which] = costs = np.stack([self._costs(which, shifts + step) for step in _STEPS])
            lowest = costs.min(0)
            # A gain that noise could explain is not worth a step.
            better = lowest < 0.95 * self.costs[which] - 0.05
            which = which[better]
            if not remaining or not len(which):
                break
            self.shifts[which] += _STEPS[costs.argmin(0)[better]]
            self.costs[which] = lowest[better]
        return around

    def contrasts(self) -> Floats:
        """What each block would cost against a flat patch."""
        means = _mean(self._blocks).round().astype(np.uint8)
        return _mean_difference(self._blocks, means[:, None])

    def _costs(self, which: Indices, shifts: Indices) -> Floats:
        blocks = self._blocks if len(which) == len(self._all) else self._blocks.take(which, 0)
        return _mean_difference(blocks, self._previous.at(self._corners.take(which, 0) - shifts))


def _nonzero(shifts: Indices) -> NDArray[np.bool_]:
    return np.not_equal(shifts[:, 0] | shifts[:, 1], 0)


def _mean_difference(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> Floats:
    difference = np.maximum(a, b)
    difference -= np.minimum(a, b)
    return _mean(difference)


def _mean(samples: NDArray[np.uint8]) -> Floats:
    sums: NDArray[np.uint16] = np.einsum("ij->i", samples.astype(np.uint16))  # faster than `sum`
    return sums.astype(np.float32) / np.float32(samples.shape[1])
