"""A dense network on a picture of any size, in the tiles that the commands use."""

from collections.abc import Callable

import numpy as np

from cvtool.backends.onnx_graph import Value, cast, constant, for_each, joined, length, op
from cvtool.predict.tiling import GRID, tile_limits

Run = Callable[[Value], Value]
"""(H, W, 3) pixels to (outputs, H / stride, W / stride) logits."""


def run_tiled(run: Run, pixels: Value, fixed_side: int | None) -> tuple[Value, Value]:
    """The logits, which go on beyond the picture's end, and their stride."""
    rows, columns = (_Tiles(pixels, axis, fixed_side) for axis in (0, 1))
    logits = rows.blended(lambda strip: columns.blended(run, strip), pixels)
    return logits, rows.reach / length(logits, 1)


def as_one_tile(pixels: Value) -> Value:
    size = op.Shape(pixels, end=2)
    return op.Pad(pixels, joined(0, 0, 0, _side_for(size) - size, 0), mode="edge")


class _Tiles:
    """Along one axis."""

    def __init__(self, pixels: Value, axis: int, fixed_side: int | None) -> None:
        self._axis, extent = axis, length(pixels, axis)
        longest, overlap = tile_limits(fixed_side)
        needed = _rounded_up(extent - overlap, (longest - overlap) // GRID * GRID)
        self._count = op.Where(op.Greater(extent, longest), needed, 1)
        seams = self._count - 1
        even_share = _rounded_up(extent + seams * overlap, self._count)
        self._side = constant(fixed_side) if fixed_side else _side_for(even_share)
        self._step = _rounded_up(extent - self._side, op.Max(seams, 1) * GRID) * GRID
        self.reach = seams * self._step + self._side
        self._excess = self.reach - extent

    def blended(self, run: Run, pixels: Value) -> Value:
        axis = self._axis
        pixels = op.Pad(pixels, joined(0, self._excess), None, [axis], mode="edge")

        def add_tile(index: Value, total: Value, total_weight: Value) -> tuple[Value, Value]:
            start = index * self._step
            logits = run(op.Slice(pixels, joined(start), joined(start + self._side), [axis]))
            cells = length(logits, axis + 1)
            rising = op.Range(1, cells + 1, 1)
            ramp = cast(op.Min(rising, cells + 1 - rising), np.float32)
            weights = op.Reshape(ramp * ramp, [1, 1, -1] if axis else [1, -1, 1])
            margins = joined(start, self.reach - start - self._side) * cells / self._side
            return (
                total + op.Pad(logits * weights, margins, None, [axis + 1]),
                total_weight + op.Pad(weights, margins, None, [axis + 1]),
            )

        nothing = constant([[[0]]], np.float32)
        total, total_weight = for_each(self._count, add_tile, nothing, nothing)
        return total / total_weight


def _side_for(pixels: Value) -> Value:
    return op.Max(_rounded_up(pixels, GRID // 2) * (GRID // 2), 2 * GRID)


def _rounded_up(dividend: Value, divisor: Value) -> Value:
    return (dividend + divisor - 1) / divisor
