"""Pillow's resizing in a graph, to the last bit.

ONNX Runtime's own Resize has the same filters, but finds their weights in single precision and always takes
the axes in one order. A network magnifies what that changes.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

from cvtool.backends.onnx_graph import Value, cast, constant, for_each, joined, length, only_if, op, part
from cvtool.export.pictures import size_of

# Weights are integers, of which this many make 1.
_WHOLE = 1 << 22


def _triangle(distances: Value) -> Value:
    return op.Max(_double(1) - distances, _double(0))


def _cubic(distances: Value) -> Value:
    near = (distances * _double(1.5) - _double(2.5)) * distances * distances + _double(1)
    far = (((distances - _double(5)) * distances + _double(8)) * distances - _double(4)) * _double(-0.5)
    far = far * cast(op.Less(distances, _double(2)), np.float64)
    return op.Where(op.Less(distances, _double(1)), near, far)


FILTERS: dict[int, tuple[Callable[[Value], Value], int]] = {
    Image.Resampling.BILINEAR: (_triangle, 1),
    Image.Resampling.BICUBIC: (_cubic, 2),
}
"""Each with how far it reaches."""


def resized(
    pixels: Value, size: Value, filter: int = Image.Resampling.BILINEAR, region: Value = None
) -> Value:
    """Of (H, W, 3) bytes. `region` is the part to take, as (2, 2): top and bottom, then left and right."""
    old = size_of(pixels)
    whole = cast(op.Unsqueeze(old, [1]) * constant([0, 1]), np.float32)
    region = whole if region is None else cast(region, np.float32)
    is_cut = op.ReduceMax(cast(op.Not(op.Equal(region, whole)), np.int64), [1], keepdims=0)
    changes, loss = op.Greater(op.Abs(old - size) + is_cut, 0), old - size

    def rows(pixels: Value) -> Value:
        return _resampled(pixels, part(size, 0), part(region, 0), filter)

    def columns(pixels: Value) -> Value:
        return _turned(_resampled(_turned(pixels), part(size, 1), part(region, 1), filter))

    # Each axis is rounded to bytes in turn. Rows go first where that saves much work.
    rows_first = op.Greater(part(loss, 0), op.Max(part(loss, 1) * 2, 0))
    pixels = only_if(part(changes, 1), columns, only_if(rows_first, rows, pixels))
    return only_if(op.And(part(changes, 0), op.Not(rows_first)), rows, pixels)


def _resampled(pixels: Value, count: Value, span: Value, filter: int) -> Value:
    """`count` rows from those in `span`, each a weighted sum of a few."""
    weigh, reach = FILTERS[filter]
    start, end = part(span, 0), part(span, 1)
    scale = cast(end - start, np.float64) / cast(count, np.float64)
    centres = cast(start, np.float64) + (cast(op.Range(0, count, 1), np.float64) + _double(0.5)) * scale
    width = op.Max(scale, _double(1))
    support = width * _double(reach)
    taps = op.Min(cast(op.Ceil(support + support), np.int64), length(pixels))
    firsts = op.Max(cast(centres - support + _double(0.5), np.int64), 0)
    sources = op.Unsqueeze(op.Range(0, taps, 1), [1]) + firsts
    weights = weigh(op.Abs(cast(sources, np.float64) - centres + _double(0.5)) / width)
    weights = weights * cast(op.Less(sources, length(pixels)), np.float64)
    weights = weights / op.ReduceSum(weights, [0]) * _double(_WHOLE)
    weights = cast(weights + op.Sign(weights) * _double(0.5), np.int32)
    sources, lines = op.Min(sources, length(pixels) - 1), op.Flatten(pixels)

    def add(tap: Value, total: Value) -> list[Value]:
        return [
            total + cast(part(lines, part(sources, tap)), np.int32) * op.Unsqueeze(part(weights, tap), [1])
        ]

    (total,) = for_each(taps, add, constant([[_WHOLE // 2]], np.int32))
    levels = op.Clip(total / constant(_WHOLE, np.int32), constant(0, np.int32), constant(255, np.int32))
    return op.Reshape(cast(levels, np.uint8), joined(count, -1, 3))


def _turned(pixels: Value) -> Value:
    return op.Transpose(pixels, perm=[1, 0, 2])


def _double(number: float) -> Value:
    return constant(number, np.float64)
