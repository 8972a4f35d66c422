"""Runs a dense network on a picture of any size, in overlapping tiles when it is large."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.backends.network import Network
from cvtool.media.frame import Frame, Pixels, Size, check_size, with_short_side

Floats = NDArray[np.float32]

# Encoders halve a picture five times, so sides and offsets are multiples of this.
_GRID = 32
_TILE, _OVERLAP = 1024, 192


@dataclass(frozen=True)
class Logits:
    values: Floats
    """(outputs, rows, columns), coarser than the picture."""
    extent: tuple[float, float]
    """The columns and rows that the picture covers; the rest is padding."""
    size: Size
    """Of the picture."""
    scale: float
    """Pixels that the network saw per pixel of the picture, along a side."""

    @classmethod
    def of(cls, frame: Frame, network: Network, short_side: int | None, fixed_side: int | None) -> Self:
        size = with_short_side(frame.size, short_side) if short_side else frame.size
        check_size(*size)
        pixels = frame.pixels(size)
        values, stride = run_tiled(network, pixels, fixed_side)
        height, width = pixels.shape[:2]
        return cls(values, (width / stride, height / stride), frame.size, width / frame.size[0])

    def full_size(self, output: int) -> Floats:
        """One output at every pixel of the picture."""
        plane: Floats = self.values[output]
        if self.extent == self.size:
            return plane[: self.size[1], : self.size[0]]
        return np.asarray(
            Image.fromarray(plane).resize(self.size, Image.Resampling.BILINEAR, (0, 0, *self.extent))
        )

    def winners(self, outputs: int) -> NDArray[np.uint8 | np.uint16]:
        """The highest of the first `outputs` at each pixel, with only one of them at full size at a time."""
        coarse = self.values[:outputs]
        first, *others = np.flatnonzero((coarse == coarse.max(0)).any((1, 2))).tolist() or [0]
        best = self.full_size(first).copy()
        winners = np.full(best.shape, first, np.min_scalar_type(outputs))
        for output in others:
            plane = self.full_size(output)
            np.copyto(winners, output, casting="unsafe", where=plane > best)
            np.maximum(best, plane, out=best)
        return winners


def run_tiled(network: Network, pixels: Pixels, fixed_side: int | None = None) -> tuple[Floats, int]:
    """The logits and their stride. Tiles fade into each other, so no seam shows."""
    (tops, height), (lefts, width) = (_tiles_along(length, fixed_side) for length in pixels.shape[:2])
    padding = ((0, tops[-1] + height - pixels.shape[0]), (0, lefts[-1] + width - pixels.shape[1]), (0, 0))
    padded = np.pad(pixels, padding, "edge")
    blended = None
    for row, top in enumerate(tops):
        for column, left in enumerate(lefts):
            (logits,) = network(np.ascontiguousarray(padded[top : top + height, left : left + width]))
            stride = width // logits.shape[2]
            if len(tops) == len(lefts) == 1:
                return logits, stride
            if blended is None:
                blended = np.zeros(
                    (len(logits), padded.shape[0] // stride, padded.shape[1] // stride), np.float32
                )
                row_shares, column_shares = _shares(tops, height, stride), _shares(lefts, width, stride)
            window = np.s_[
                :, top // stride : (top + height) // stride, left // stride : (left + width) // stride
            ]
            blended[window] += logits * np.outer(row_shares[row], column_shares[column])
    assert blended is not None
    return blended, stride


def _tiles_along(length: int, fixed_side: int | None) -> tuple[list[int], int]:
    """Where the tiles start, and their side: as few as cover `length`, and no larger than need be."""
    longest = fixed_side or _TILE
    overlap = min(_OVERLAP, longest // 3)
    count = 1 if length <= longest else math.ceil((length - overlap) / ((longest - overlap) // _GRID * _GRID))
    side = fixed_side or max(2 * _GRID, _on_grid((length + (count - 1) * overlap) / count))
    step = _on_grid((length - side) / (count - 1)) if count > 1 else 0
    return [tile * step for tile in range(count)], side


def _on_grid(length: float) -> int:
    return math.ceil(length / _GRID) * _GRID


def _shares(starts: list[int], side: int, stride: int) -> list[Floats]:
    """Each tile's weights along one axis. They add up to 1, and vanish where a tile lacks context."""
    cells = side // stride
    weights = np.minimum(np.arange(1, cells + 1), np.arange(cells, 0, -1)).astype(np.float32) ** 2
    total = np.zeros(starts[-1] // stride + cells, np.float32)
    for start in starts:
        total[start // stride :][:cells] += weights
    return [weights / total[start // stride :][:cells] for start in starts]
