"""Tries candidate shifts for many blocks at once, and keeps the one that the pixels bear out."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cvtool.motion.change import averaged
from cvtool.motion.luma import Luma

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_MARGIN = 32
_STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_MOST_STEPS = 6
_LEAST_GAIN = 0.1
_SAMPLED_ROWS = 8
_FULL_VOTE = 10


class Patches:
    """Every block-sized patch of a picture, including those that hang over its edge."""

    def __init__(self, picture: Luma, block: int) -> None:
        self.picture = picture
        self._block = block

    def at(self, corners: Indices) -> NDArray[np.uint8]:
        """(…, samples) for (…, 2) top left corners, as x and y."""
        samples, width, last = self._samples
        x, y = (np.minimum(np.maximum(corners[..., axis] + _MARGIN, 0), last[axis]) for axis in (0, 1))
        patches: NDArray[np.uint8] = samples[y * width + x].view(np.uint8)
        return patches

    @cached_property
    def averages(self) -> Floats:
        return averaged(self.picture)

    @cached_property
    def _samples(self) -> tuple[NDArray[np.void], int, tuple[int, int]]:
        """The sampled rows of the patch at each position, each as one element, which NumPy copies fastest."""
        padded, block = np.pad(self.picture, _MARGIN, "edge"), self._block
        height, width = padded.shape
        positions, step = (height - block + 1) * width - block + 1, block // _SAMPLED_ROWS * width
        samples = np.ndarray((positions, _SAMPLED_ROWS), f"V{block}", padded, strides=(1, step))
        return samples, width, (width - block, height - block)


class Search:
    """For each block of the current frame, the best whole-pixel shift since the previous frame so far.

    A cost is the mean absolute difference in brightness.
    """

    def __init__(self, previous: Patches, current: Patches, corners: Indices) -> None:
        self._previous = previous
        self._corners = corners
        self._blocks = current.at(corners)
        self._around = np.empty((len(_STEPS), len(corners)), np.float32)
        self._has_moved = np.ones(len(corners), bool)
        self.shifts: Indices = np.zeros_like(corners)
        self.still_costs = self._costs(np.arange(len(corners)), self.shifts)
        self.costs = self.still_costs.copy()
        means = _mean(self._blocks).round().astype(np.uint8)
        self.contrasts = _mean_difference(self._blocks, means[:, None])
        """What each block would cost against a flat patch."""

    def consider(self, candidates: Floats | Indices) -> None:
        """Takes each of the (N, 2) candidates that is better than the best."""
        shifts = np.rint(candidates).astype(np.intp)
        self._take_cheaper(shifts, _nonzero(shifts - self.shifts) & _nonzero(shifts), self.costs)

    def prefer(self, shifts: Indices) -> None:
        """Takes each of the (N, 2) shifts that is not clearly worse than the best."""
        self._take_cheaper(shifts, _nonzero(shifts - self.shifts), _clearly_above(self.costs))

    def commonest_clear_shift(self) -> Indices:
        """The shift that most of the picture's detail votes for."""
        _, votes = np.unique(self.shifts[:, 0] + (self.shifts[:, 1] << 20), return_inverse=True)
        winner = np.bincount(votes, (self.contrasts - self.costs).clip(0, _FULL_VOTE)).argmax()
        shift: Indices = self.shifts[(votes == winner).argmax()]
        return shift

    def descend(self) -> None:
        """Walks each shift to the nearest minimum."""
        for _ in range(_MOST_STEPS):
            around = self.costs_around()
            lowest = around.min(0)
            which = np.flatnonzero(lowest < self.costs - _LEAST_GAIN)
            if not len(which):
                break
            self._move(which, self.shifts[which] + _STEPS[around[:, which].argmin(0)], lowest[which])

    def costs_around(self) -> Floats:
        """(4, N): the costs one pixel left, right, up and down from each shift."""
        which = np.flatnonzero(self._has_moved)
        if len(which):
            self._around[:, which] = self._costs(which, self.shifts.take(which, 0) + _STEPS[:, None])
            self._has_moved[:] = False
        return self._around

    def _move(self, which: Indices, shifts: Indices, costs: Floats) -> None:
        self.shifts[which], self.costs[which], self._has_moved[which] = shifts, costs, True

    def _take_cheaper(self, shifts: Indices, tried: NDArray[np.bool_], limits: Floats) -> None:
        which = np.flatnonzero(tried)
        if len(which):
            costs = self._costs(which, shifts.take(which, 0))
            cheaper = costs < limits[which]
            self._move(which[cheaper], shifts[which[cheaper]], costs[cheaper])

    def _costs(self, which: Indices, shifts: Indices) -> Floats:
        blocks = self._blocks if len(which) == len(self._blocks) else self._blocks.take(which, 0)
        return _mean_difference(blocks, self._previous.at(self._corners.take(which, 0) - shifts))


def _clearly_above(costs: Floats) -> Floats:
    """Smaller differences between costs are down to noise and quantisation."""
    return 1.3 * costs + 1.5


def _nonzero(shifts: Indices) -> NDArray[np.bool_]:
    return (shifts[:, 0] | shifts[:, 1]).astype(bool)


def _mean_difference(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> Floats:
    difference = np.maximum(a, b)
    difference -= np.minimum(a, b)
    return _mean(difference)


def _mean(samples: NDArray[np.uint8]) -> Floats:
    sums: NDArray[np.uint16] = np.einsum("...j->...", samples.astype(np.uint16))  # faster than `sum`
    return sums.astype(np.float32) / np.float32(samples.shape[-1])
