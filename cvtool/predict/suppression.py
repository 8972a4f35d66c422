"""Of several finds of one thing, keeps the best."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from cvtool.backends.network import Array
from cvtool.predict.overlaps import boxes_of, ious
from cvtool.records import Object


def suppress_overlaps(boxes: Array, classes: Array, most_iou: float) -> Array:
    """Of (N, 4) xyxy boxes, best first: those that no better, kept box of their class overlaps by more."""
    boxes = boxes.astype(np.float64)
    is_kept = np.zeros(len(boxes), bool)
    for each in np.unique(classes):
        waiting = np.flatnonzero(classes == each)
        while len(waiting):
            best, rest = waiting[0], waiting[1:]
            is_kept[best] = True
            waiting = rest[ious(boxes[best], boxes[rest]) <= most_iou]
    return np.flatnonzero(is_kept)


def without_repeats(
    objects: Sequence[Object], least_iou: float, are_one: Callable[[Object, Object], bool]
) -> list[Object]:
    """`objects` are best first, and may be very many. `are_one` is asked where boxes overlap by more."""
    boxes = boxes_of(objects)
    # Boxes that overlap so much have centres this close, so few need comparing.
    centres, reaches = boxes[:, 0::2].mean(1), (boxes[:, 2] - boxes[:, 0]) / (2 * least_iou)
    order = centres.argsort()
    firsts, stops = centres[order].searchsorted([centres - reaches, centres + reaches])
    is_kept = np.zeros(len(objects), bool)
    for index, found in enumerate(objects):
        near = order[firsts[index] : stops[index]]
        near = near[is_kept[near]]
        rivals = near[ious(boxes[index], boxes[near]) > least_iou]
        is_kept[index] = not any(are_one(found, objects[rival]) for rival in rivals)
    return list(compress(objects, is_kept))
