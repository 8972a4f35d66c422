"""Segments from any predictor of object masks."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from cvtool.backends.hardware import Hardware
from cvtool.masks import paint_ids
from cvtool.media.frame import Frame, Size
from cvtool.predict.predictor import Predictor
from cvtool.records import Mask, Object, Record, Segment
from cvtool.regions import ValueRuns, iou

_SAME_OBJECT_IOU = 0.6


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
    distinct = _without_duplicates(objects)
    if not distinct:
        return []
    labels = [found.label for found, _ in distinct]
    owners = [position if panoptic else labels.index(label) for position, label in enumerate(labels)]
    ids = np.zeros(size[::-1], np.min_scalar_type(len(distinct)), order="F")
    paint_ids([mask for _, mask in distinct], [owner + 1 for owner in owners], ids)
    return segments_of_ids(ids, [found for found, _ in distinct], panoptic)


def segments_of_ids(
    ids: NDArray[np.integer], objects: Sequence[Object], panoptic: bool, stuff: Collection[int] = ()
) -> list[Segment]:
    """`ids` gives each pixel its object, counting from 1. `stuff` are the classes that are not things."""
    runs, segments = ValueRuns.of(ids), []
    for value, area in runs.areas().items():
        if value:
            found = objects[value - 1]
            segment = Segment(label=found.label, class_id=found.class_id, area=area, mask=runs.mask([value]))
            if panoptic:
                segment.score, segment.thing = found.score, found.class_id not in stuff
            segments.append(segment)
    return segments


def _without_duplicates(objects: list[Object]) -> list[tuple[Object, Mask]]:
    """Of two masks of one thing, such as a car that is also a truck, the better-scored stays."""
    kept: list[tuple[Object, Mask]] = []
    boxes = np.empty((len(objects), 4))
    for found in objects:
        left, top, right, bottom = found.box
        near = np.flatnonzero(
            ((boxes[: len(kept), :2] < (right, bottom)) & (boxes[: len(kept), 2:] > (left, top))).all(1)
        )
        if found.mask and all(iou(found.mask, kept[other][1]) < _SAME_OBJECT_IOU for other in near):
            boxes[len(kept)] = found.box
            kept.append((found, found.mask))
    return kept
