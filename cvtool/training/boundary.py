"""Training the boundary method: each pixel's class, and whether it lies where one object meets another."""

import numpy as np
import torch
from msgspec import structs
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cvtool.errors import CvtoolError
from cvtool.masks import area_of, paint_ids
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.predict.boundary import BoundaryInstances
from cvtool.records import Object, Record, Segment
from cvtool.training.data import Data
from cvtool.training.dense import VOID, DenseTask, dice_loss, masked, require_masks, working_size

_BOUNDARY_REACH = 2


class Boundary(DenseTask):
    headline = "pq"
    predictor = BoundaryInstances

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        require_masks(data)
        if any(segment.thing is None for record in data.train for segment in record.segments or ()):
            raise CvtoolError(
                "these are masks of classes; instances needs one mask per object (or use `finetune segment`)"
            )
        size = size or working_size(data)
        masks = [mask for record in data.train for found, mask in masked(record) if _is_object(found)]
        areas = [area_of(mask) * (size / min(mask.size) if size else 1) ** 2 for mask in masks]
        least_area = int(np.percentile(areas or [0], 2) / 2)
        return structs.replace(start, background=True, size=size, least_area=least_area)

    def paint(self, record: Record) -> list[NDArray[np.integer]]:
        assert record.width and record.height
        found = [(each, mask) for each, mask in masked(record) if _is_object(each) or each.crowd]
        ids = np.zeros((record.height, record.width), np.int32)
        paint_ids([mask for _, mask in found], range(1, len(found) + 1), ids)
        # Nobody knows where the objects in a crowd meet, so it teaches nothing.
        outputs = [0, *(VOID if each.crowd else self.spec.outputs.index(each.label) for each, _ in found)]
        return [np.array(outputs, np.int16)[ids], ids]

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        pixels, classes, ids = batch
        logits = model(pixels)[0].float()
        known = classes != VOID
        boundary, truth = logits[:, -1][known], between_objects(ids)[known].float()
        entropy = functional.binary_cross_entropy_with_logits(
            boundary, truth, reduction="sum"
        ) / known.sum().clamp(min=1)
        return self.class_loss(logits[:, :-1], classes) + entropy + 0.5 * dice_loss(boundary.sigmoid(), truth)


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


def _is_object(found: Object | Segment) -> bool:
    return not (found.crowd or (isinstance(found, Segment) and not found.thing))
