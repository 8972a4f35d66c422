"""YOLOv3's loss. The anchor that fits a box best, in the cell of its centre, answers for it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.boxes import ABSENT, overlaps
from cvtool.models.yolo.network import ANCHORS_PER_CELL, STRIDES, Decode

_IGNORED_IOU = 0.7
_BOXES_AT_ONCE = 32


def yolo_loss(levels: Sequence[Tensor], decode: Decode, labels: Tensor, boxes: Tensor) -> Tensor:
    """Summed over the batch. `labels` is (B, M), and `boxes` (B, M, 4) cxcywh in pixels."""
    logits = torch.cat([level.flatten(1, 3) for level in levels], 1)
    image, row = (labels != ABSENT).nonzero(as_tuple=True)
    place, offsets, log_scales = _owners(levels, decode.anchors, boxes[image, row])
    owned = logits[image, place]

    is_object = torch.zeros_like(logits[..., 4]).index_put_((image, place), logits.new_ones(()))
    counts = (~_is_near(decode.boxes([level.detach() for level in levels]), labels, boxes)) | (is_object > 0)
    loss = _entropy(logits[..., 4], is_object)[counts].sum()
    loss = loss + _entropy(owned[:, 5:], functional.one_hot(labels[image, row], owned.shape[1] - 5)).sum()

    errors = _entropy(owned[:, :2], offsets) - _entropy(offsets.logit(1e-6), offsets)
    errors = errors + (owned[:, 2:4] - log_scales) ** 2 / 2
    area = levels[0].shape[1] * levels[0].shape[2] * STRIDES[0] ** 2
    return loss + (errors.sum(1) * (2 - boxes[image, row, 2:].prod(1) / area)).sum()


def _owners(levels: Sequence[Tensor], anchors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For (N, 4) boxes: the prediction that owns each, where in its cell it lies, and its size there."""
    sizes, anchors = boxes[:, 2:], anchors.flatten(0, 1)
    best = overlaps(functional.pad(sizes, (2, 0))[:, None], functional.pad(anchors, (2, 0)))[0].argmax(1)
    level = best // ANCHORS_PER_CELL
    grids = best.new_tensor([(each.shape[2], each.shape[1]) for each in levels])
    firsts = grids.prod(1).cumsum(0) - grids.prod(1)
    centres = boxes[:, :2] / boxes.new_tensor(STRIDES)[level, None]
    cells = centres.long().minimum(grids[level] - 1)
    cell = firsts[level] + cells[:, 1] * grids[level, 0] + cells[:, 0]
    return cell * ANCHORS_PER_CELL + best % ANCHORS_PER_CELL, centres - cells, (sizes / anchors[best]).log()


def _is_near(predicted: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
    """(B, N): predictions that fit some object too well to be called background."""
    is_near = torch.zeros_like(predicted[..., 0], dtype=torch.bool)
    for image, true in enumerate(boxes):
        for few in true[labels[image] != ABSENT].split(_BOXES_AT_ONCE):
            is_near[image] |= (overlaps(predicted[image], few[:, None])[0] > _IGNORED_IOU).any(0)
    return is_near


def _entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
