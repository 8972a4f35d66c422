"""From a decoded picture to a network's input in one pass: resized, normalised and padded."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.kernels import uses_triton

Pair = tuple[int, int]
"""Across, down."""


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

    Resizes as Pillow does, to within a level: a triangle as wide as the coarser of the two grids, across
    and then down, rounded to a byte after each.
    """
    if not uses_triton(pixels):
        return resize_onto_in_torch(pixels, size, canvas, encoding, corner, fill)
    from cvtool.models.kernels.resize_triton import launch

    output = pixels.new_empty((*canvas[::-1], 3), dtype=encoding.dtype)
    if output.numel():
        launch(pixels.contiguous(), output, size, corner, fill, [*encoding.mean, *encoding.scale])
    return output


def resize_onto_in_torch(
    pixels: Tensor, size: Pair, canvas: Pair, encoding: Encoding, corner: Pair = (0, 0), fill: int = 0
) -> Tensor:
    output = pixels.new_full((*canvas[::-1], 3), fill, dtype=encoding.dtype)
    (width, height), (left, top) = size, corner
    if not width * height:
        return output
    picture = pixels.permute(2, 0, 1)[None].float()
    for shape in ((len(pixels), width), (height, width)):
        if picture.shape[2:] != shape:
            picture = functional.interpolate(picture, shape, mode="bilinear", antialias=True)
            picture = picture.add_(0.5).floor_()
    mean, scale = torch.tensor([encoding.mean, encoding.scale]).to(pixels.device, non_blocking=True)
    output[top : top + height, left : left + width] = (picture[0].permute(1, 2, 0) - mean) * scale
    return output
