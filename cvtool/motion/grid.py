"""Fields on the user's grid: upright, at any cell size, and of one shape for a whole video."""

from functools import lru_cache

import numpy as np

from cvtool.media.frame import Size
from cvtool.media.orientation import Orientation
from cvtool.motion.field import MACROBLOCK, Field
from cvtool.motion.matching import Floats


def block_for(cell: int) -> int:
    """The size of block to measure motion on. Decoders export nothing below half a macroblock."""
    return MACROBLOCK if cell >= MACROBLOCK else MACROBLOCK // 2


class Grid:
    """Cells of `cell` pixels from the top left of an upright picture. The last ones may be cut short."""

    def __init__(self, size: Size, cell: int) -> None:
        self.size = size
        self.cell = cell
        self.shape = (-(-size[1] // cell), -(-size[0] // cell))

    def resample(self, stored: Field, size: Size, orientation: Orientation) -> Field:
        """`stored` is on the blocks of a frame whose upright size is `size`; it is stretched to fit."""
        if (size, self.cell, orientation) == (self.size, block_for(self.cell), Orientation()):
            return Field(stored.motion + 0, stored.valid, stored.moving)  # no -0
        layers = np.stack([stored.motion[..., 0], stored.motion[..., 1], stored.valid, stored.moving])
        if orientation.swap_axes:
            layers = layers[[1, 0, 2, 3]].swapaxes(1, 2)
        across = _weights(size[0], self.size[0], self.cell, orientation.flip_x)
        down = _weights(size[1], self.size[1], self.cell, orientation.flip_y)
        dx, dy, known, moving = down @ layers @ across.T
        valid = known >= 0.5
        signs = [-1 if orientation.flip_x else 1, -1 if orientation.flip_y else 1]
        scale = (np.divide(self.size, size) * signs).astype(np.float32)
        motion = np.stack([dx, dy], -1) * scale / np.maximum(known, 0.5)[..., None]
        return Field(np.where(valid[..., None], motion + 0, 0), valid, valid & (moving > 0))  # no -0


@lru_cache(maxsize=16)
def _weights(length: int, grid_length: int, cell: int, flipped: bool) -> Floats:
    """(cells, blocks) along one axis: each block's share of each cell."""
    block = block_for(cell)
    edges = np.minimum(np.arange(0, grid_length + cell, cell), grid_length) * (length / grid_length)
    starts, ends = (length - edges[1:], length - edges[:-1]) if flipped else (edges[:-1], edges[1:])
    block_starts = np.arange(0, length, block)
    if cell * length / grid_length <= block:
        # The block under the cell's centre: a mean of two would blur the edges of objects.
        shares = 1.0 * (block_starts // block == ((starts + ends) / 2 // block)[:, None])
    else:
        shares = np.minimum(ends[:, None], block_starts + block) - np.maximum(starts[:, None], block_starts)
        shares = shares.clip(min=0)
    weights: Floats = (shares / shares.sum(1, keepdims=True)).astype(np.float32)
    return weights


class Accumulator:
    """Sums each cell's motion since the last key frame. A sum is valid if all of its terms are."""

    def __init__(self) -> None:
        self._total: Field | None = None

    @property
    def is_empty(self) -> bool:
        return self._total is None

    def add(self, field: Field, is_key: bool) -> Field:
        total = self._total
        if total and not is_key:
            valid = total.valid & field.valid
            field = Field(np.where(valid[..., None], total.motion + field.motion, 0), valid, field.moving)
        self._total = None if is_key else field
        return field
