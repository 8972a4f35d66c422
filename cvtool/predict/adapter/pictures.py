"""Resizes, crops, pads and splits pictures as a `Preparation` says."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cvtool.backends.network import Array
from cvtool.media.frame import Frame, Size, check_size
from cvtool.models.adapter.preparation import BILINEAR, PADDING, Preparation
from cvtool.predict.upsampling import between

# Past this many pixels, a JPEG is decoded at a fraction of its size, though never below twice what is needed.
_LARGE = 4_000_000


@dataclass(frozen=True)
class View:
    """A frame as a network is shown it."""

    windows: list[Array]
    """(H, W, 3) each. There are several only if the preparation splits."""
    size: Size
    """Of the whole resized picture. Padding lies to its right and below."""
    canvas: Size


def view_of(frame: Frame, preparation: Preparation, shrink: int = 1) -> View:
    """A picture that is `shrink` times smaller lies in the corner of the usual canvas."""
    usual = preparation.resized(frame.size)
    size = max(1, usual[0] // shrink), max(1, usual[1] // shrink)
    if not preparation.crop:
        check_size(*size)
    source = None
    if (
        preparation.antialias
        and frame.time is not None
        and preparation.resample == BILINEAR
        and not preparation.crop
    ):
        source = size  # a video's decoder scales as it converts colours
    elif preparation.antialias and math.prod(frame.size) > _LARGE:
        source = min(frame.size[0], 2 * size[0]), min(frame.size[1], 2 * size[1])
    canvas = preparation.canvas or usual
    picture = Image.fromarray(frame.pixels(source)) if source else frame.picture()
    return View(prepared(picture, size, canvas, preparation), size, canvas)


def prepared(picture: Image.Image, size: Size, canvas: Size, preparation: Preparation) -> list[Array]:
    part = np.minimum(size, canvas) if preparation.crop else np.array(size)
    corner = (size - part) // 2
    if preparation.antialias:
        region = np.concatenate([corner, corner + part]) * np.tile(picture.size, 2) / np.tile(size, 2)
        pixels = np.array(picture.resize(tuple(part), preparation.resample, tuple(region)))
    else:
        rows, columns = (
            slice(start, start + length) for start, length in zip(corner[::-1], part[::-1], strict=True)
        )
        pixels = interpolated(np.asarray(picture), size, rows, columns, first_axis=0)
    pixels = pixels.astype(np.float32 if preparation.in_floats else np.uint8, copy=False)
    if preparation.splits:
        axis, side = int(size[0] >= size[1]), canvas[0]
        return [pixels.take(range(start, start + side), axis) for start in window_starts(max(size), side)]
    if tuple(part) == canvas:
        return [pixels]
    spare = (canvas - part).clip(0)[::-1]
    before = spare // 2 if preparation.crop else (0, 0)
    margins = [*zip(before, spare - before, strict=True), (0, 0)]
    padded = np.pad(pixels, margins, constant_values=PADDING if preparation.hides_padding else 0)
    return [padded[: canvas[1], : canvas[0]]]


def window_starts(length: int, side: int) -> list[int]:
    """As few as cover `length`, evenly spread."""
    count = math.ceil(length / side)
    step = side - (count * side - length) / max(1, count - 1)
    return [int(window * step) for window in range(count)]


def interpolated(
    values: Array, size: Size, rows: slice = slice(None), columns: slice = slice(None), first_axis: int = -2
) -> Array:
    """Some `rows` and `columns` of `values` at `size`: bilinear without antialiasing, as torch does it."""
    for axis, length, part in (first_axis, size[1], rows), (first_axis + 1, size[0], columns):
        cells = values.shape[axis]
        before, after, share = between(0, cells, length, cells)
        first = values.take(before[part], axis).astype(np.float32, copy=False)
        share = share[part].reshape(-1, *[1] * (values.ndim - 1 - axis % values.ndim))
        values = first + (values.take(after[part], axis) - first) * share
    return values
