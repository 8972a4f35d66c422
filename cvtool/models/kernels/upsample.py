"""From coarse logits to a decision at every pixel, without the classes × H × W floats in between."""

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.kernels import uses_triton

Region = tuple[float, float, float, float]
"""Left, top, right, bottom, in cells."""


def upsample_and_decide(planes: Tensor, region: Region, size: tuple[int, int], level: float | None) -> Tensor:
    """Stretches `region` of (C, h, w) `planes` bilinearly to `size`, a width and height.

    Gives (H, W): whether any plane is above `level` or, without one, the first of the highest planes.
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
    _, rows, columns = planes.shape
    if region == (0, 0, columns, rows):
        stretched = functional.interpolate(planes[None].float(), size[::-1], mode="bilinear")[0]
    else:
        across, down = (
            (start + (torch.arange(count, device=planes.device) + 0.5) * (end - start) / count) / cells
            for start, end, count, cells in zip(region[:2], region[2:], size, (columns, rows), strict=True)
        )
        grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), 2)[None] * 2 - 1
        stretched = functional.grid_sample(planes[None].float(), grid, "bilinear", "border", False)[0]
    decision = stretched.argmax(0) if level is None else (stretched > level).any(0)
    return decision.to(_decision_type(planes, level))


def _decision_type(planes: Tensor, level: float | None) -> torch.dtype:
    return torch.bool if level is not None else torch.uint8 if len(planes) <= 256 else torch.int32
