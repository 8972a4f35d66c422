"""Training the boundary method: each pixel's class, and whether it lies where one object meets another."""

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.parts import total
from cvtool.models.stages import Trainable
from cvtool.predict.boundary import BoundaryInstances
from cvtool.training.dense import VOID, dice_loss
from cvtool.training.instances import InstanceTask

_BOUNDARY_REACH = 2


class Boundary(InstanceTask):
    predictor = BoundaryInstances

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        pixels, classes, ids = batch
        logits = model(pixels)[0].float()
        known = (classes != VOID).flatten().float()
        boundary, truth = logits[:, -1].flatten(), between_objects(ids).flatten() * known
        entropy = functional.binary_cross_entropy_with_logits(boundary, truth, known, reduction="sum")
        entropy, count = total(torch.stack([entropy, known.sum()])).unbind()
        dice = dice_loss(boundary.sigmoid() * known, truth)
        return self.class_loss(logits[:, :-1], classes) + entropy / count.clamp(min=1) + 0.5 * dice


def between_objects(ids: Tensor) -> Tensor:
    """Where a (B, H, W) map of ids has two different objects within reach, across a narrow gap too."""
    highest = _nearby_maximum(ids)
    lowest = -_nearby_maximum(torch.where(ids > 0, -ids, torch.iinfo(ids.dtype).min + 1))
    return highest > lowest


def _nearby_maximum(values: Tensor) -> Tensor:
    for axis in (1, 2):
        for _ in range(_BOUNDARY_REACH):
            before, after = (
                values.narrow(axis, 0, values.shape[axis] - 1),
                values.narrow(axis, 1, values.shape[axis] - 1),
            )
            pairs = before.maximum(after)
            values = torch.cat([pairs.narrow(axis, 0, 1), pairs], axis).maximum(
                torch.cat([pairs, pairs.narrow(axis, -1, 1)], axis)
            )
    return values
