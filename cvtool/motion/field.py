"""From a codec's vectors to each block's motion since the frame before.

A vector points at a reference frame whose distance the decoder does not tell. So each vector is
divided by every likely distance, and the pixels of the two frames pick among the results. They also
correct for a change of speed within that distance.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cvtool.motion.luma import Luma
from cvtool.motion.matching import Floats, Patches, Search
from cvtool.motion.vectors import DST_X, DST_Y, SOURCE, H, Vectors, W

Flags = NDArray[np.bool_]

MACROBLOCK = 16
_USUAL_DISTANCES = (1, 2, 3, 4)
_NEIGHBOURS = ((0, 1), (2, 1), (1, 0), (1, 2))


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
        self._patches: Patches | None = None
        self._latest = np.zeros((*self._shape, 2), np.float32)
        self._since_anchor = 0

    def estimate(self, picture: Luma, vectors: Vectors) -> Field:
        previous, self._patches = self._patches, Patches(picture, self._block)
        distances = {1} if self._spans_one_frame else {*_USUAL_DISTANCES, self._since_anchor + 1}
        self._since_anchor = self._since_anchor + 1 if vectors.type == "B" else 0
        field = Field.unknown(self._shape)
        if previous is None or vectors.type == "I":
            return field
        if vectors.is_informative:
            field.valid, coded = self._paint(vectors)
            # Zero is zero at any distance, which spares most of a still scene the search.
            searched = np.logical_or.reduce([axis != 0 for shifts in coded for axis in shifts.T]).T
            guesses = [shifts[searched] / n for shifts in coded if shifts.any() for n in sorted(distances)]
        else:  # the frame is predicted, but FFmpeg does not tell how
            searched, guesses = np.ones(self._shape, bool), []
        if searched.any():
            search = Search(previous, self._patches, np.argwhere(searched)[:, ::-1] * self._block)
            for guess in (self._latest[searched], *guesses):
                search.consider(guess)
            _agree_with_neighbours(search, searched)
            field.motion[searched], field.valid[searched], field.moving[searched] = _settle(search)
        np.copyto(self._latest, field.motion, where=field.valid[..., None])
        return field

    def _paint(self, vectors: Vectors) -> tuple[Flags, Floats]:
        """Which blocks have a vector, and (2, rows, columns, 2): those to earlier and to later frames."""
        rows, displacements = vectors.rows, vectors.displacements()
        covered = np.zeros(self._shape, bool)
        coded = np.zeros((2, *self._shape, 2), np.float32)
        # A split block has a false zero for a direction it does not use: zeros must not overwrite.
        moves = np.flatnonzero((displacements[:, 0] != 0) | (displacements[:, 1] != 0))
        direction = (rows[moves, SOURCE] > 0).astype(np.intp)
        quarters = (0,) if self._block == MACROBLOCK else (-1, 1)
        for down, right in product(quarters, quarters):
            y = np.minimum((rows[:, DST_Y] + down * rows[:, H] // 4) // self._block, self._shape[0] - 1)
            x = np.minimum((rows[:, DST_X] + right * rows[:, W] // 4) // self._block, self._shape[1] - 1)
            covered[y, x] = True
            coded[direction, y[moves], x[moves]] = displacements[moves]
        return covered, coded


def _agree_with_neighbours(search: Search, searched: Flags) -> None:
    """Spreads good matches, then lets the neighbourhood decide where the pixels cannot."""
    rows, columns = searched.shape

    def around(offsets: tuple[tuple[int, int], ...]) -> list[Floats]:
        shifts = np.zeros((rows, columns, 2), np.float32)
        shifts[searched] = search.shifts
        padded = np.pad(shifts, ((1, 1), (1, 1), (0, 0)), "reflect").reshape(-1, 2)
        y, x = np.nonzero(searched)
        return [padded.take((y + down) * (columns + 2) + x + right, 0) for down, right in offsets]

    for neighbour in around(_NEIGHBOURS):
        search.consider(neighbour)
    median = np.sort(around(tuple(product(range(3), range(3)))), axis=0)[4]
    search.consider(median, ratio=1.15, slack=0.25)


def _settle(search: Search) -> tuple[Floats, Flags, Flags]:
    """Each block's motion to a quarter of a pixel, whether it is valid, and whether it is moving."""
    around = search.descend()
    before, after = around[0::2], around[1::2]
    # Costs rise in a V on either side of the true shift; its tip lies between whole pixels.
    slope = np.maximum(np.maximum(before, after) - search.costs, 0) + 0.25
    fractions = np.clip((before - after) / (2 * slope), -0.5, 0.5)
    motion = np.rint(4 * (search.shifts + fractions.T)).astype(np.float32) / 4
    valid = search.costs < 0.9 * search.contrasts() + 4
    motion[~valid] = 0
    tip = np.maximum(search.costs - (np.abs(fractions) * slope).max(0), 0)
    return motion, valid, valid & (search.still_costs > 1.5 * tip + 1)
