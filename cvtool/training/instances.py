"""What the methods that give each pixel to one object share: their targets, and the objects' sizes."""

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from cvtool.masks import area_of, paint_ids
from cvtool.model_spec import ModelSpec
from cvtool.records import Object, Record, Segment
from cvtool.training.data import Data
from cvtool.training.dense import VOID, DenseTask
from cvtool.training.true_masks import masked, require_masks, require_objects, working_size


class InstanceTask(DenseTask):
    headline = "pq"

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        return for_objects(start, data, size or working_size(data))

    def paint(self, record: Record) -> list[NDArray[np.integer]]:
        assert record.width and record.height
        found = [(each, mask) for each, mask in masked(record) if _is_object(each) or each.crowd]
        ids = np.zeros((record.height, record.width), np.int32)
        paint_ids([mask for _, mask in found], range(1, len(found) + 1), ids)
        # Nobody knows where the objects in a crowd meet, so it teaches nothing.
        outputs = [0, *(VOID if each.crowd else self.spec.outputs.index(each.label) for each, _ in found)]
        return [np.array(outputs, np.int16)[ids], ids]


def for_objects(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
    require_masks(data)
    require_objects(data, start.task)
    least_area = int(np.percentile(object_areas(data, size) or [0], 2) / 2)
    return structs.replace(start, background=True, size=size, least_area=least_area)


def object_areas(data: Data, size: int | None) -> list[float]:
    """Of the training objects, once their images are scaled to that short side."""
    masks = [mask for record in data.train for found, mask in masked(record) if _is_object(found)]
    return [area_of(mask) * (size / min(mask.size) if size else 1) ** 2 for mask in masks]


def _is_object(found: Object | Segment) -> bool:
    return not (found.crowd or (isinstance(found, Segment) and not found.thing))
