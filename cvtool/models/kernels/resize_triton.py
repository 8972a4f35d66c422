"""The kernel of `resize_onto`. A row is taken as one run of bytes, so that loads and stores are dense."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _VALUES = 8, 128
# Triton would compile again for each of these that is 1, or a multiple of 16.
_LENGTHS = "source_width source_height width height canvas_width canvas_height left top".split()


def launch(
    pixels: Tensor,
    output: Tensor,
    size: tuple[int, int],
    corner: tuple[int, int],
    fill: int,
    means_and_scales: Sequence[float],
) -> None:
    source, canvas = pixels.shape[1::-1], output.shape[1::-1]
    grid = triton.cdiv(3 * canvas[0], _VALUES), triton.cdiv(canvas[1], _ROWS)
    numbers = map(float, (fill, *means_and_scales))
    with torch.cuda.device_of(pixels):
        _resize[grid](pixels, output, *source, *size, *canvas, *corner, *numbers, _ROWS, _VALUES)


@triton.jit
def _taps(places: tl.tensor, old: tl.tensor, new: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The first old pixel under the triangle of each new one, and how many can lie under one.

    Distances are whole numbers: an old pixel is 2 × `new` long, and a new one 2 × `old`.
    """
    reach = 2 * tl.maximum(old, new)
    return tl.maximum((2 * places + 1) * old - reach + new, 0) // (2 * new), (reach + new - 1) // new


@triton.jit
def _weights(places: tl.tensor, taps: tl.tensor, old: tl.tensor, new: tl.tensor) -> tl.tensor:
    weights = 2 * tl.maximum(old, new) - tl.abs((2 * taps + 1) * new - (2 * places + 1) * old)
    return tl.where(taps < old, tl.maximum(weights, 0), 0).to(tl.float32)


@triton.jit
def _rounded_mean(total: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """Both are whole, so a quarter is enough to round a tie up although the division is approximate."""
    return tl.floor((total + 0.25) / tl.maximum(weight, 1.0) + 0.5)


@triton.jit(do_not_specialize=_LENGTHS)
def _resize(
    pixels: tl.tensor,
    output: tl.tensor,
    source_width: tl.tensor,
    source_height: tl.tensor,
    width: tl.tensor,
    height: tl.tensor,
    canvas_width: tl.tensor,
    canvas_height: tl.tensor,
    left: tl.tensor,
    top: tl.tensor,
    fill: tl.tensor,
    red_mean: tl.tensor,
    green_mean: tl.tensor,
    blue_mean: tl.tensor,
    red_scale: tl.tensor,
    green_scale: tl.tensor,
    blue_scale: tl.tensor,
    ROWS: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    values = tl.program_id(0) * VALUES + tl.arange(0, VALUES)[None, :]
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    x, y, channel = values // 3 - left, rows - top, values % 3
    is_picture = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    first_column, column_count = _taps(x, source_width, tl.maximum(width, 1))
    first_row, row_count = _taps(y, source_height, tl.maximum(height, 1))

    total, weight = tl.zeros((ROWS, VALUES), tl.float32), tl.zeros((ROWS, 1), tl.float32)
    for row_tap in range(row_count):
        row = first_row + row_tap
        down = _weights(y, row, source_height, height)
        row_total, row_weight = tl.zeros((ROWS, VALUES), tl.float32), tl.zeros((1, VALUES), tl.float32)
        for column_tap in range(column_count):
            column = first_column + column_tap
            across = _weights(x, column, source_width, width)
            counts = is_picture & (down > 0) & (across > 0)
            byte = tl.load(pixels + ((row * source_width + column) * 3 + channel), counts, 0)
            row_total += across * byte.to(tl.float32)
            row_weight += across
        total += down * _rounded_mean(row_total, row_weight)
        weight += down

    mean = tl.where(channel == 0, red_mean, tl.where(channel == 1, green_mean, blue_mean))
    scale = tl.where(channel == 0, red_scale, tl.where(channel == 1, green_scale, blue_scale))
    result = tl.where(is_picture, (_rounded_mean(total, weight) - mean) * scale, fill)
    is_canvas = (values < 3 * canvas_width) & (rows < canvas_height)
    tl.store(output + (rows * 3 * canvas_width + values), result.to(output.dtype.element_ty), is_canvas)
