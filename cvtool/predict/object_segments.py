"""Segments from any predictor of object masks."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from cvtool.backends.hardware import Hardware
from cvtool.masks import paint_ids
from cvtool.media.frame import Frame, Size
from cvtool.predict.predictor import Predictor
from cvtool.predict.suppression import without_repeats
from cvtool.records import Object, Record, Segment
from cvtool.regions import ValueRuns, mask_iou

_SAME_OBJECT_IOU = 0.6
# Masks that are so alike have boxes that overlap by more than this.
_LEAST_BOX_IOU = 0.05


class ObjectSegments:
    def __init__(self, instances: Predictor, panoptic: bool) -> None:
        self._instances = instances
        self._panoptic = panoptic
        self.classes = instances.classes

    def load(self, hardware: Hardware) -> None:
        self._instances.load(hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        self._instances.predict(record, frame)
        record.segments = segments_of_objects(record.objects or [], frame.size, self._panoptic)
        record.objects = None


def segments_of_objects(objects: list[Object], size: Size, panoptic: bool) -> list[Segment]:
    """One segment per class or, if `panoptic`, per object. `objects` are sorted by score."""
    distinct = without_repeats([found for found in objects if found.mask], _LEAST_BOX_IOU, _are_one)
    if not distinct:
        return []
    labels = [found.label for found in distinct]
    owners = [position if panoptic else labels.index(label) for position, label in enumerate(labels)]
    ids = np.zeros(size[::-1], np.min_scalar_type(len(distinct)), order="F")
    paint_ids([found.mask for found in distinct if found.mask], [owner + 1 for owner in owners], ids)
    return segments_of_ids(ids, distinct, panoptic)


def segments_of_ids(
    ids: NDArray[np.integer], objects: Sequence[Object], panoptic: bool, stuff: Collection[int] = ()
) -> list[Segment]:
    """`ids` gives each pixel its object, counting from 1. `stuff` are the classes that are not things."""
    runs, segments = ValueRuns.of(ids), []
    masks = runs.masks()
    for value, area in runs.areas().items():
        if value:
            found = objects[value - 1]
            segment = Segment(label=found.label, class_id=found.class_id, area=area, mask=masks[value])
            if panoptic:
                segment.score, segment.thing = found.score, found.class_id not in stuff
            segments.append(segment)
    return segments


def _are_one(found: Object, rival: Object) -> bool:
    """Whatever their classes: a car may also be a truck."""
    assert found.mask and rival.mask
    return mask_iou(found.mask, rival.mask) >= _SAME_OBJECT_IOU
