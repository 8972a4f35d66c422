"""The kernel of `upsample_and_decide`. Each pixel keeps its best plane so far in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _COLUMNS = 8, 64


def launch(planes: Tensor, output: Tensor, region: tuple[float, ...], level: float | None) -> None:
    (left, top, right, bottom), (height, width) = map(float, region), output.shape
    grid = (triton.cdiv(width, _COLUMNS) * triton.cdiv(height, _ROWS),)
    placing = left, top, (right - left) / width, (bottom - top) / height
    with torch.cuda.device_of(planes):
        _upsample[grid](
            planes,
            output,
            *planes.shape,
            height,
            width,
            *placing,
            float(level or 0),
            level is None,
            _ROWS,
            _COLUMNS,
            enable_fp_fusion=False,  # to round as torch does
        )


@triton.jit
def _between(
    pixels: tl.tensor, start: tl.tensor, step: tl.tensor, cells: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The cell before each pixel, the one after, and the latter's share. Both cells always exist."""
    places = tl.maximum(start + (pixels.to(tl.float32) + 0.5) * step - 0.5, 0.0)
    before = tl.minimum(places.to(tl.int32), cells - 1)
    return before, tl.minimum(before + 1, cells - 1), places - before.to(tl.float32)


@triton.jit
def _mixed(row: tl.tensor, before: tl.tensor, after: tl.tensor, share: tl.tensor) -> tl.tensor:
    first = tl.load(row + before).to(tl.float32)
    return first + share * (tl.load(row + after).to(tl.float32) - first)


@triton.jit(do_not_specialize=["count", "rows", "columns", "height", "width"])
def _upsample(
    planes: tl.tensor,
    output: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    left: tl.tensor,
    top: tl.tensor,
    step_across: tl.tensor,
    step_down: tl.tensor,
    level: tl.tensor,
    ARGMAX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    blocks_across = (width + COLUMNS - 1) // COLUMNS
    x = tl.program_id(0) % blocks_across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    y = tl.program_id(0) // blocks_across * ROWS + tl.arange(0, ROWS)[:, None]
    before, after, across = _between(x, left, step_across, columns)
    above, below, down = _between(y, top, step_down, rows)

    highest = tl.full((ROWS, COLUMNS), float("-inf"), tl.float32)
    winner = tl.zeros((ROWS, COLUMNS), tl.int32)
    for index in range(count):
        upper = _mixed(planes + above * columns, before, after, across)
        value = upper + down * (_mixed(planes + below * columns, before, after, across) - upper)
        winner = tl.where(value > highest, index, winner)
        highest = tl.maximum(value, highest)
        planes += rows * columns

    decision = winner if ARGMAX else highest > level
    tl.store(output + (y * width + x), decision.to(output.dtype.element_ty), (x < width) & (y < height))
