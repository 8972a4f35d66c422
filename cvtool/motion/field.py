"""From a codec's vectors to each block's motion since the frame before.

A vector points at a reference frame whose distance the decoder does not tell. So each vector is
divided by every likely distance, and the pixels of the two frames pick among the results. They also
correct for a change of speed within that distance.
"""

from collections import deque
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cvtool.motion.change import FRAMES_APART, changed_between
from cvtool.motion.luma import Luma
from cvtool.motion.matching import Floats, Indices, Patches, Search
from cvtool.motion.vectors import DST_X, DST_Y, SOURCE, H, Vectors, W

Flags = NDArray[np.bool_]

MACROBLOCK = 16
_USUAL_DISTANCES = (1, 2, 3, 4)
_SQUARE = tuple(product((-1, 0, 1), (-1, 0, 1)))
_SIDES = [_SQUARE.index(side) for side in ((-1, 0), (1, 0), (0, -1), (0, 1))]
# With this share of blocks moving, the camera may be: a zero may then be only a flat block's laziness.
_PANNING_SHARE = 0.3
_LEAST_COMPANY = 3
_SHARP_SLOPE = 2.5


@dataclass(slots=True)
class Field:
    """Motion on a grid of square cells."""

    motion: Floats
    """(rows, columns, 2): dx and dy, in pixels, since the previous frame. Zero where not valid."""
    valid: Flags
    """(rows, columns): whether the motion is known."""
    moving: Flags
    """(rows, columns): whether the pixels show movement that noise does not explain."""

    @classmethod
    def unknown(cls, shape: tuple[int, int]) -> Self:
        return cls(np.zeros((*shape, 2), np.float32), np.zeros(shape, bool), np.zeros(shape, bool))


class FieldEstimator:
    """For consecutive frames of one size, in display order. Cells are blocks of the stored picture."""

    def __init__(self, first: Luma, block: int, spans_one_frame: bool) -> None:
        self._block = block
        self._shape = (-(-first.shape[0] // block), -(-first.shape[1] // block))
        self._spans_one_frame = spans_one_frame
        self._pictures: deque[Patches] = deque(maxlen=FRAMES_APART + 1)
        self._latest = np.zeros((*self._shape, 2), np.float32)
        self._since_anchor = 0

    def estimate(self, picture: Luma, vectors: Vectors) -> Field:
        self._pictures.append(Patches(picture, self._block))
        distances = {1} if self._spans_one_frame else {*_USUAL_DISTANCES, self._since_anchor + 1}
        self._since_anchor = self._since_anchor + 1 if vectors.type == "B" else 0
        field = Field.unknown(self._shape)
        if len(self._pictures) == 1 or vectors.type == "I":
            return field
        if vectors.is_informative:
            field.valid, coded = painted(vectors, self._shape, self._block)
            # Zero is zero at any distance, which spares most of a still scene the search.
            searched = np.logical_or.reduce([axis != 0 for shifts in coded for axis in shifts.T]).T
            if searched.mean() > _PANNING_SHARE:
                searched = field.valid.copy()
            spans = [shifts[searched] for shifts in coded if shifts.any()]
            guesses = [shifts / n for shifts in spans for n in sorted(distances)]
        else:  # the frame is predicted, but FFmpeg does not tell how
            searched, guesses = np.ones(self._shape, bool), []
        if searched.any():
            self._search(field, searched, [self._latest[searched], *guesses])
        if field.moving.any():
            field.moving &= changed_between(
                self._pictures[0].averages, self._pictures[-1].averages, self._block
            )
        np.copyto(self._latest, field.motion, where=field.valid[..., None])
        return field

    def _search(self, field: Field, searched: Flags, guesses: list[Floats]) -> None:
        search = Search(self._pictures[-2], self._pictures[-1], np.argwhere(searched)[:, ::-1] * self._block)
        for guess in guesses:
            search.consider(guess)
        search.descend()
        around = _surroundings(searched)
        for neighbour in _shifts_at(around[_SIDES], search):
            search.consider(neighbour)
        # Where the pixels cannot decide, in flat areas and along straight edges, the surroundings do.
        search.prefer(_median_of_nine(_shifts_at(around, search)))
        usual = search.commonest_clear_shift() if searched.mean() > _PANNING_SHARE else np.zeros(2, np.intp)
        search.prefer(np.broadcast_to(usual, search.shifts.shape))
        same = _shifts_at(around, search) == search.shifts
        is_lone = (same[..., 0] & same[..., 1]).sum(0) < _LEAST_COMPANY
        field.motion[searched], field.valid[searched], field.moving[searched] = _settle(search, is_lone)


def painted(vectors: Vectors, shape: tuple[int, int], block: int) -> tuple[Flags, Floats]:
    """Which blocks have a vector, and (2, rows, columns, 2): those to earlier and to later frames."""
    rows, displacements = vectors.rows, vectors.displacements()
    covered = np.zeros(shape, bool)
    coded = np.zeros((2, *shape, 2), np.float32)
    # A split block has a false zero for a direction it does not use: zeros must not overwrite.
    moves = np.flatnonzero((displacements[:, 0] != 0) | (displacements[:, 1] != 0))
    direction = (rows[moves, SOURCE] > 0).astype(np.intp)
    quarters = (0,) if block == MACROBLOCK else (-1, 1)
    for down, right in product(quarters, quarters):
        y = np.minimum((rows[:, DST_Y] + down * rows[:, H] // 4) // block, shape[0] - 1)
        x = np.minimum((rows[:, DST_X] + right * rows[:, W] // 4) // block, shape[1] - 1)
        covered[y, x] = True
        coded[direction, y[moves], x[moves]] = displacements[moves]
    return covered, coded


def grown(cells: Flags) -> Flags:
    """With their eight neighbours."""
    tall = cells.copy()
    tall[1:] |= cells[:-1]
    tall[:-1] |= cells[1:]
    wide = tall.copy()
    wide[:, 1:] |= tall[:, :-1]
    wide[:, :-1] |= tall[:, 1:]
    return wide


def _surroundings(searched: Flags) -> Indices:
    """(9, N): for each searched block, the numbers of those in the square around it; -1 if not searched."""
    rows, columns = searched.shape
    y, x = np.nonzero(searched)
    numbers = np.full(searched.size, -1)
    numbers[y * columns + x] = np.arange(len(y))
    steps = np.array([[-1], [0], [1]])
    ys, xs = np.minimum(np.abs(y + steps), rows - 1) * columns, np.minimum(np.abs(x + steps), columns - 1)
    around: Indices = numbers.take((ys[:, None] + xs).reshape(len(_SQUARE), -1))
    return around


def _shifts_at(numbers: Indices, search: Search) -> Indices:
    """A block that is not searched stands still."""
    return np.concatenate([search.shifts, np.zeros((1, 2), np.intp)]).take(numbers, 0)


def _median_of_nine(values: Indices) -> Indices:
    """Along the first axis, several times faster than sorting."""

    def middle(a: Indices, b: Indices, c: Indices) -> Indices:
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    thirds = values.reshape(3, 3, *values.shape[1:])
    return middle(thirds.min(0).max(0), middle(*middle(*thirds)), thirds.max(0).min(0))


def _settle(search: Search, is_lone: Flags) -> tuple[Floats, Flags, Flags]:
    """Each block's motion to a quarter of a pixel, whether it is valid, and whether it is moving."""
    around = search.costs_around()
    before, after = around[0::2], around[1::2]
    # Costs rise in a V on either side of the true shift; its tip lies between whole pixels.
    slope = np.maximum(np.maximum(before, after) - search.costs, 0) + 0.25
    fractions = np.clip((before - after) / (2 * slope), -0.5, 0.5)
    motion = np.rint(4 * (search.shifts + fractions.T)).astype(np.float32) / 4
    valid = search.costs < 0.9 * search.contrasts + 4
    # A block that its neighbours do not back needs detail that pins it down along both axes.
    valid &= ~is_lone | (slope.min(0) > _SHARP_SLOPE)
    motion[~valid] = 0
    tip = np.maximum(search.costs - (np.abs(fractions) * slope).max(0), 0)
    return motion, valid, valid & (search.still_costs > 1.5 * tip + 1)
