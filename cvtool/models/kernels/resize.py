"""From a decoded picture to a network's input in one pass: resized, normalised and padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from cvtool.models.kernels import uses_triton

Pair = tuple[int, int]
"""Across, down."""

# Pillow's weights are whole numbers, in which 1 is 2 to this power.
_BITS = 22


@dataclass(frozen=True)
class Encoding:
    """A byte becomes (byte - mean) × scale of its channel. By default it stays as it is."""

    mean: Sequence[float] = (0.0, 0.0, 0.0)
    scale: Sequence[float] = (1.0, 1.0, 1.0)
    dtype: torch.dtype = torch.uint8


def resize_onto(
    pixels: Tensor, size: Pair, canvas: Pair, encoding: Encoding, corner: Pair = (0, 0), fill: int = 0
) -> Tensor:
    """(h, w, 3) uint8 to (H, W, 3) of `canvas`: the picture at `size` from `corner` on, in a field of `fill`.

    Both versions give the bytes of Pillow's bilinear filter: across and then down, rounded after each.
    """
    if not (uses_triton(pixels) and all(size)):
        return resize_onto_in_torch(pixels, size, canvas, encoding, corner, fill)
    from cvtool.models.kernels.resize_triton import launch

    output = pixels.new_empty((*canvas[::-1], 3), dtype=encoding.dtype)
    filters = _filter(pixels.shape[1], size[0], pixels.device), _filter(len(pixels), size[1], pixels.device)
    launch(pixels.contiguous(), output, filters, _BITS, corner, [fill, *encoding.mean, *encoding.scale])
    return output


def resize_onto_in_torch(
    pixels: Tensor, size: Pair, canvas: Pair, encoding: Encoding, corner: Pair = (0, 0), fill: int = 0
) -> Tensor:
    output = pixels.new_full((*canvas[::-1], 3), fill, dtype=encoding.dtype)
    (width, height), (left, top) = size, corner
    if all(size):
        picture = _with_rows(_with_rows(pixels.transpose(0, 1), width).transpose(0, 1), height)
        mean, scale = torch.tensor([encoding.mean, encoding.scale]).to(pixels.device, non_blocking=True)
        output[top : top + height, left : left + width] = (picture - mean) * scale
    return output


def _with_rows(picture: Tensor, count: int) -> Tensor:
    firsts, *taps = _filter(len(picture), count, picture.device)
    total = picture.new_full((count, *picture.shape[1:]), 1 << (_BITS - 1), dtype=torch.int32)
    for tap, weights in enumerate(taps):
        total += weights[:, None, None] * picture[(firsts + tap).clamp(max=len(picture) - 1)]
    return (total >> _BITS).clamp(max=255)


@lru_cache(1024)
def _filter(old: int, new: int, device: torch.device) -> Tensor:
    """(1 + taps, new) int32: the first old pixel under each new one, then the weights from there on.

    They follow a triangle as wide as the coarser of the two grids, and are 0 past the last pixel.
    """
    step = old / new
    centres, reach = (np.arange(new) + 0.5) * step, max(step, 1)
    firsts, ends = ((centres + edge + 0.5).astype(int).clip(0, old) for edge in (-reach, reach))
    places = firsts + np.arange((ends - firsts).max())[:, None]
    weights = (1 - abs((places - centres + 0.5) * (1 / reach))).clip(0) * (places < ends)
    table = torch.from_numpy(np.vstack([firsts, weights / weights.sum(0) * 2**_BITS + 0.5]).astype(np.int32))
    # From pageable memory, the copy could make the host wait for the batch that is running.
    return (table.pin_memory() if device.type == "cuda" else table).to(device, non_blocking=True)
