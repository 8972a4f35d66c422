"""YOLOv3's loss. The anchor that fits a box best, in the cell of its centre, answers for it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.boxes import ABSENT, overlaps, rows_in_use
from cvtool.models.yolo.network import ANCHORS_PER_CELL, STRIDES, Decode

_IGNORED_IOU = 0.7
_BOXES_AT_ONCE = 32


def yolo_loss(levels: Sequence[Tensor], decode: Decode, labels: Tensor, boxes: Tensor) -> Tensor:
    """Summed over the batch. `labels` is (B, M), and `boxes` (B, M, 4) cxcywh in pixels."""
    logits = torch.cat([level.flatten(1, 3) for level in levels], 1)
    is_real, classes = labels != ABSENT, torch.arange(logits.shape[2] - 5, device=labels.device)
    place, offsets, log_scales = _owners(levels, decode.anchors, boxes.where(is_real[..., None], 1))
    owned = logits.gather(1, place[..., None].expand(-1, -1, logits.shape[2]))

    is_object = torch.zeros_like(logits[..., 4]).scatter_add_(1, place, is_real.float()) > 0
    counts = ~_is_near(decode.boxes([level.detach() for level in levels]), labels, boxes) | is_object
    loss = (_entropy(logits[..., 4], is_object) * counts).sum()

    errors = _entropy(owned[..., :2], offsets) - _entropy(offsets.logit(1e-6), offsets)
    errors = errors + (owned[..., 2:4] - log_scales) ** 2 / 2
    area = levels[0].shape[1] * levels[0].shape[2] * STRIDES[0] ** 2
    errors = errors.sum(2) * (2 - boxes[..., 2] * boxes[..., 3] / area)
    return loss + ((errors + _entropy(owned[..., 5:], labels[..., None] == classes).sum(2)) * is_real).sum()


def _owners(levels: Sequence[Tensor], anchors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For (B, M, 4) boxes: the prediction that owns each, where in its cell it lies, and its size there."""
    sizes, anchors = boxes[..., 2:], anchors.flatten(0, 1)
    best = overlaps(functional.pad(sizes, (2, 0))[..., None, :], functional.pad(anchors, (2, 0)))[0].argmax(2)
    cell, offsets, first = torch.zeros_like(best), torch.zeros_like(sizes), 0
    for index, (level, stride) in enumerate(zip(levels, STRIDES, strict=True)):
        (rows, columns), centres = level.shape[1:3], boxes[..., :2] / stride
        x, y = centres[..., 0].long().clamp(max=columns - 1), centres[..., 1].long().clamp(max=rows - 1)
        is_here = best // ANCHORS_PER_CELL == index
        cell = torch.where(is_here, first + y * columns + x, cell)
        offsets = torch.where(is_here[..., None], centres - torch.stack([x, y], 2), offsets)
        first += rows * columns
    return cell * ANCHORS_PER_CELL + best % ANCHORS_PER_CELL, offsets, (sizes / anchors[best]).log()


def _is_near(predicted: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
    """(B, N): predictions that fit some object too well to be called background. Padding has no area."""
    is_near = torch.zeros_like(predicted[..., 0], dtype=torch.bool)
    for image, count in enumerate(rows_in_use(labels)):
        for few in boxes[image, :count].split(_BOXES_AT_ONCE):
            is_near[image] |= (overlaps(predicted[image], few[:, None])[0] > _IGNORED_IOU).any(0)
    return is_near


def _entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
