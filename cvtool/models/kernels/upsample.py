"""From coarse logits to a decision at every pixel, without the classes × H × W floats in between."""

import torch
from torch import Tensor

from cvtool.models.kernels import uses_triton

Region = tuple[float, float, float, float]
"""Left, top, right, bottom, in cells."""


def upsample_and_decide(planes: Tensor, region: Region, size: tuple[int, int], level: float | None) -> Tensor:
    """Stretches `region` of (C, h, w) `planes` bilinearly to `size`, a width and height.

    Gives (H, W): whether any plane is above `level` or, without one, the first of the highest planes.
    Both versions round alike at every step, and so decide alike.
    """
    if not uses_triton(planes):
        return upsample_and_decide_in_torch(planes, region, size, level)
    from cvtool.models.kernels.upsample_triton import launch

    output = planes.new_empty(size[::-1], dtype=_decision_type(planes, level))
    if output.numel():
        launch(planes.contiguous(), output, region, level)
    return output


def upsample_and_decide_in_torch(
    planes: Tensor, region: Region, size: tuple[int, int], level: float | None
) -> Tensor:
    if not size[0] * size[1]:
        return planes.new_empty(size[::-1], dtype=_decision_type(planes, level))
    before, after, across = _between(region[0], region[2], size[0], planes.shape[2], planes.device)
    above, below, down = _between(region[1], region[3], size[1], planes.shape[1], planes.device)
    highest = planes.new_full(size[::-1], -torch.inf, dtype=torch.float32)
    winners = planes.new_zeros(size[::-1], dtype=_decision_type(planes, None))
    for index, plane in enumerate(planes.float()):
        wide = _mixed(plane[:, before], plane[:, after], across)
        stretched = _mixed(wide[above], wide[below], down[:, None])
        winners.masked_fill_(stretched > highest, index)
        highest = highest.fmax(stretched)
    return winners if level is None else highest > level


def _between(start: float, end: float, pixels: int, cells: int, device: torch.device) -> tuple[Tensor, ...]:
    """The cell before each pixel, the one after, and the latter's share."""
    places = (start + (torch.arange(pixels, device=device) + 0.5) * ((end - start) / pixels) - 0.5).clamp(0)
    before = places.long().clamp(max=cells - 1)
    return before, (before + 1).clamp(max=cells - 1), places - before


def _mixed(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    return first + share * (second - first)


def _decision_type(planes: Tensor, level: float | None) -> torch.dtype:
    return torch.bool if level is not None else torch.uint8 if len(planes) <= 256 else torch.int32
