"""Boxes as centre and size (cxcywh) in the last axis. Every other axis broadcasts."""

import torch
from torch import Tensor

ABSENT = -1
"""The label of the rows that pad an image's objects. They come last."""
_LEAST_AREA = 1e-12


def rows_in_use(labels: Tensor) -> list[int]:
    """How many of each image's (B, M) labels to work on. Padding is cheaper than asking a GPU for it."""
    return (labels != ABSENT).sum(1).tolist() if labels.is_cpu else [labels.shape[1]] * len(labels)


def corners(boxes: Tensor) -> Tensor:
    centres, sizes = boxes.split(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and generalised IoU (Rezatofighi et al. 2019), which keeps falling as boxes move apart."""
    one, other = corners(first), corners(second)
    least, most = one.minimum(other), one.maximum(other)
    shared = _area((least[..., 2:] - most[..., :2]).relu())
    union = (_area(first[..., 2:]) + _area(second[..., 2:]) - shared).clamp(min=_LEAST_AREA)
    hull = _area(most[..., 2:] - least[..., :2]).clamp(min=_LEAST_AREA)
    return shared / union, shared / union + union / hull - 1


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
