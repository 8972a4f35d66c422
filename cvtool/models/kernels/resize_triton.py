"""The kernel of `resize_onto`. A row is taken as one run of bytes, so that loads and stores are dense."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _VALUES = 8, 128
# Triton would compile again for each of these that is 1, or a multiple of 16.
_LENGTHS = "column_taps width row_taps height source_width canvas_width canvas_height left top".split()


def launch(
    pixels: Tensor,
    output: Tensor,
    filters: tuple[Tensor, Tensor],
    bits: int,
    corner: tuple[int, int],
    fill_means_and_scales: Sequence[float],
) -> None:
    canvas = output.shape[1::-1]
    grid = triton.cdiv(3 * canvas[0], _VALUES), triton.cdiv(canvas[1], _ROWS)
    axes = (part for each in filters for part in (each, each.shape[0] - 1, each.shape[1]))
    numbers = map(float, fill_means_and_scales)
    with torch.cuda.device_of(pixels):
        _resize[grid](
            pixels, output, *axes, pixels.shape[1], *canvas, *corner, *numbers, bits, _ROWS, _VALUES
        )


@triton.jit
def _byte(total: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    return tl.minimum((total + (1 << (BITS - 1))) >> BITS, 255)


@triton.jit(do_not_specialize=_LENGTHS)
def _resize(
    pixels: tl.tensor,
    output: tl.tensor,
    column_filter: tl.tensor,
    column_taps: tl.tensor,
    width: tl.tensor,
    row_filter: tl.tensor,
    row_taps: tl.tensor,
    height: tl.tensor,
    source_width: tl.tensor,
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
    BITS: tl.constexpr,
    ROWS: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    values = tl.program_id(0) * VALUES + tl.arange(0, VALUES)[None, :]
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    x, y, channel = values // 3 - left, rows - top, values % 3
    is_column, is_row = (x >= 0) & (x < width), (y >= 0) & (y < height)
    first_column, first_row = tl.load(column_filter + x, is_column, 0), tl.load(row_filter + y, is_row, 0)

    total = tl.zeros((ROWS, VALUES), tl.int32)
    for row_tap in range(row_taps):
        down = tl.load(row_filter + ((1 + row_tap) * height + y), is_row, 0)
        starts = pixels + (((first_row + row_tap) * source_width + first_column) * 3 + channel)
        row_total = tl.zeros((ROWS, VALUES), tl.int32)
        for column_tap in range(column_taps):
            across = tl.load(column_filter + ((1 + column_tap) * width + x), is_column, 0)
            row_total += across * tl.load(starts + 3 * column_tap, (down > 0) & (across > 0), 0).to(tl.int32)
        total += down * _byte(row_total, BITS)

    mean = tl.where(channel == 0, red_mean, tl.where(channel == 1, green_mean, blue_mean))
    scale = tl.where(channel == 0, red_scale, tl.where(channel == 1, green_scale, blue_scale))
    result = tl.where(is_column & is_row, (_byte(total, BITS).to(tl.float32) - mean) * scale, fill)
    is_canvas = (values < 3 * canvas_width) & (rows < canvas_height)
    tl.store(output + (rows * 3 * canvas_width + values), result.to(output.dtype.element_ty), is_canvas)
