"""Sizes and resampling in a graph. A size is a vector of height and width."""

import numpy as np

from cvtool.backends.onnx_graph import Value, cast, constant, for_each, joined, length, op, part

# As Pillow does it.
_ANTIALIASED = {"antialias": 1, "exclude_outside": 1}


def size_of(pixels: Value) -> Value:
    return op.Shape(pixels, end=2)


def shortest(size: Value) -> Value:
    return op.ReduceMin(size, keepdims=0)


def longest(size: Value) -> Value:
    return op.ReduceMax(size, keepdims=0)


def with_short_side(size: Value, short_side: Value) -> Value:
    return size * short_side / shortest(size)


def scaled_within(size: Value, short_side: int, long_side: int | None) -> Value:
    """As `fitted_size`. In doubles, to round as Python does: one pixel more would move every box a little."""
    short, long = cast(shortest(size), np.float64), cast(longest(size), np.float64)
    scaled = op.Min(short * long_side / long, short_side) if long_side else constant(short_side, np.float64)
    new_short, new_long = op.Max(cast(op.Round(scaled), np.int64), 1), cast(scaled * long / short, np.int64)
    return op.Where(op.Equal(size, shortest(size)), new_short, new_long)


def at_corners(size: Value) -> Value:
    """Width, height, width, height, to go with boxes."""
    return cast(part(size, [1, 0, 1, 0]), np.float32)


def interpolated(pixels: Value, size: Value) -> Value:
    """(H, W, 3) as floats at `size`: bilinear without antialiasing, as torch does it."""
    planes = op.Unsqueeze(op.Transpose(cast(pixels, np.float32), perm=[2, 0, 1]), [0])
    planes = op.Resize(planes, None, None, joined(1, 3, size), mode="linear")
    return op.Transpose(op.Squeeze(planes, [0]), perm=[1, 2, 0])


def nearest_resized(plane: Value, size: Value) -> Value:
    for axis in (0, 1):
        new = part(size, axis)
        plane = op.Gather(plane, (op.Range(0, new, 1) * 2 + 1) * length(plane, axis) / (new * 2), axis=axis)
    return plane


def stretched(plane: Value, size: Value, extent: Value | None = None, antialias: bool = True) -> Value:
    """The first `extent` rows and columns of a plane of floats, which need not be whole, at `size`."""
    options = {"mode": "linear", **(_ANTIALIASED if antialias else {})}
    planes = op.Unsqueeze(plane, [0, 1])
    if extent is None:
        return op.Squeeze(op.Resize(planes, None, None, joined(1, 1, size), **options), [0, 1])
    # One more cell, or a scale that is rounded down would lose the last pixel.
    planes = op.Pad(planes, [0, 0, 0, 0, 0, 0, 1, 1], mode="edge")
    scales = op.Concat(constant([1, 1], np.float32), cast(size, np.float32) / extent, axis=0)
    return op.Slice(op.Squeeze(op.Resize(planes, None, scales, **options), [0, 1]), [0, 0], size)


def winners(planes: Value, size: Value, extent: Value | None = None) -> Value:
    """Which of `planes` is highest at each pixel, once stretched. Only one is at full size at a time."""

    def compete(index: Value, highest: Value, winner: Value) -> tuple[Value, Value]:
        plane = stretched(part(planes, index), size, extent, antialias=False)
        return op.Max(plane, highest), op.Where(op.Less(plane, highest), winner, index)

    return for_each(length(planes), compete, constant(-np.inf, np.float32), constant(0))[1]
