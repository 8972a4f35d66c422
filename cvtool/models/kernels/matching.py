"""Gives each true object the one query that will answer for it."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from cvtool.models.boxes import ABSENT, overlaps
from cvtool.models.kernels import uses_triton

L1_WEIGHT, GIOU_WEIGHT = 5, 2
_COSTS_AT_ONCE = 1_000_000


def matching_costs(logits: Tensor, boxes: Tensor, labels: Tensor, true_boxes: Tensor) -> Tensor:
    """(L, B, Q, classes + 1) logits and (L, B, Q, 4) boxes of L decoder layers, against (B, M) labels and
    (B, M, 4) boxes: (L, B, M, Q)."""
    wanted = labels.clamp(min=0)[None, :, :, None].expand(len(logits), -1, -1, logits.shape[2])
    chances = logits.softmax(3).transpose(2, 3).gather(2, wanted)
    pairs = boxes[:, :, None], true_boxes[None, :, :, None]
    return L1_WEIGHT * (pairs[0] - pairs[1]).abs().sum(4) - GIOU_WEIGHT * overlaps(*pairs)[1] - chances


@torch.no_grad()
def match(logits: Tensor, boxes: Tensor, labels: Tensor, true_boxes: Tensor) -> Tensor:
    """(L, B, M): the query of each object, at the least total cost; 0 for padding. Needs M ≤ Q.

    A cost that is not finite counts as 0: a diverged model must get as far as its loss, which tells of it.
    """
    if uses_triton(logits):
        from cvtool.models.kernels import matching_triton

        chances = logits.softmax(3, dtype=torch.float32)
        return matching_triton.match(chances, boxes, labels, true_boxes, (L1_WEIGHT, GIOU_WEIGHT))
    return match_in_torch(logits, boxes, labels, true_boxes)


@torch.no_grad()
def match_in_torch(logits: Tensor, boxes: Tensor, labels: Tensor, true_boxes: Tensor) -> Tensor:
    queries = torch.zeros(len(logits), *labels.shape, dtype=torch.long)
    for image, count in enumerate((labels != ABSENT).sum(1).tolist()):
        here = slice(image, image + 1)
        truth = labels[here, :count], true_boxes[here, :count]
        for first in range(0, len(logits), step := max(1, _COSTS_AT_ONCE // (1 + count * logits.shape[2]))):
            layers = slice(first, first + step)
            costs = matching_costs(logits[layers, here], boxes[layers, here], *truth).nan_to_num(0, 0, 0)
            for layer, cost in enumerate(costs[:, 0].cpu().numpy(), first):
                queries[layer, image, :count] = torch.from_numpy(linear_sum_assignment(cost)[1])
    return queries.to(labels.device)
