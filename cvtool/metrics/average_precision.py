"""COCO's average precision, with the matching done for all images at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.mask import iou

from cvtool.records import Object
from cvtool.regions import as_rle

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MOST_PER_IMAGE = 100
"""Of one class. COCO scores no more; the limit is lifted for a truth that is more crowded."""

Array = NDArray[Any]


class Columns:
    """The objects of all images, as one array per field."""

    def __init__(self, images: Sequence[Sequence[Object]], index_of: dict[str, int]) -> None:
        self.objects = objects = list(chain.from_iterable(images))
        counts = [len(image) for image in images]
        self.bounds = np.cumsum([0, *counts])
        self.image = np.repeat(np.arange(len(images)), counts)
        self.label = np.array([index_of[each.label] for each in objects], int)
        self.score = np.array([1.0 if each.score is None else each.score for each in objects], float)
        self.crowd = np.array([each.crowd for each in objects], np.uint8)
        self.optional = np.array([each.crowd or each.difficult for each in objects], bool)
        self.group = self.image * len(index_of) + self.label
        self.boxes = np.fromiter(chain.from_iterable([each.box for each in objects]), float).reshape(-1, 4)
        self.boxes[:, 2:] = (self.boxes[:, 2:] - self.boxes[:, :2]).round(9)

    def shapes(self, image: int, masks: bool) -> tuple[Array, Any]:
        """The indices of one image's objects, and their boxes or masks as pycocotools takes them."""
        indices = np.arange(self.bounds[image], self.bounds[image + 1])
        if not masks:
            return indices, self.boxes[indices]
        rles = {index: as_rle(mask) for index in indices.tolist() if (mask := self.objects[index].mask)}
        return np.array(list(rles), int), list(rles.values())


@dataclass
class OperatingPoint:
    threshold: float
    precision: float
    recall: float
    f1: float


class Matching:
    """Which predictions are right, at each IoU threshold."""

    def __init__(self, predicted: Columns, true: Columns, masks: bool) -> None:
        self.predicted, self.true = predicted, true
        self._pairs = found, wanted, overlap = _overlapping(predicted, true, masks)
        self.required = ~true.optional
        if masks:
            self.required &= np.array([each.mask is not None for each in true.objects], bool)
        self.order = np.argsort(-predicted.score, kind="stable")
        self._totals = np.bincount(true.label[self.required])
        by_class = self.order[np.argsort(predicted.label[self.order], kind="stable")]
        self._ranked = np.split(by_class, np.bincount(predicted.label, minlength=len(self._totals)).cumsum())
        rank = _rank_in_group(predicted.group, predicted.score)
        is_crowded = np.bincount(true.group).max(initial=0) > MOST_PER_IMAGE
        scored = is_crowded | (rank < MOST_PER_IMAGE)
        same = (predicted.label[found] == true.label[wanted]) & scored[found]
        real, spare = same & self.required[wanted], same & ~self.required[wanted]
        self.right = _match(found[real], wanted[real], overlap[real], rank, len(true.label))
        excuse = np.zeros(len(rank))
        np.maximum.at(excuse, found[spare], overlap[spare])
        self.wrong = ~self.right & (excuse < IOU_THRESHOLDS[:, None]) & scored

    def curves(self) -> dict[int, Array]:
        """For each class in the truth: (IoU thresholds, recalls), the best precision at that recall."""
        curves = {}
        for label, total in enumerate(self._totals):
            if total:
                members = self._ranked[label]
                outcomes = zip(self.right[:, members], self.wrong[:, members], strict=True)
                curves[label] = np.array([_curve(right[right | wrong], total) for right, wrong in outcomes])
        return curves

    def operating_points(self, label: int | None = None) -> tuple[OperatingPoint, OperatingPoint]:
        """At IoU 0.5: with every prediction kept, and with the threshold that gives the best F1."""
        order, total = self.order, self._totals.sum()
        if label is not None:
            order, total = self._ranked[label], self._totals[label]
        order = order[self.right[0, order] | self.wrong[0, order]]
        if not len(order):
            return OperatingPoint(0.0, 0.0, 0.0, 0.0), OperatingPoint(0.0, 0.0, 0.0, 0.0)
        scores, total = self.predicted.score[order], max(1, total)
        cuts = np.flatnonzero(np.diff(scores, append=-np.inf))  # equal scores stand or fall together
        hits, kept = self.right[0, order].cumsum()[cuts], cuts + 1
        points = np.column_stack([scores[cuts], hits / kept, hits / total, 2 * hits / (kept + total)])
        return OperatingPoint(*points[-1].tolist()), OperatingPoint(*points[points[:, 3].argmax()].tolist())

    def mistakes(self, threshold: float) -> Array:
        """False and missed objects in each image."""
        kept, images = self.predicted.score >= threshold, len(self.true.bounds) - 1
        net = np.bincount(self.predicted.image, kept * (self.wrong[0].astype(int) - self.right[0]), images)
        return net + np.bincount(self.true.image, self.required, images)

    def confusion(self, threshold: float, classes: int) -> Array:
        """(true, predicted) counts; the last row and column stand for nothing."""
        found, wanted, overlap = self._pairs
        kept = (self.predicted.score >= threshold) & (self.right[0] | self.wrong[0])
        usable = kept[found] & self.required[wanted]
        found, wanted, overlap = found[usable], wanted[usable], overlap[usable]
        order = np.lexsort([-overlap, self.predicted.label[found] != self.true.label[wanted]])
        table, missed = np.zeros((classes + 1, classes + 1), int), self.required.copy()
        for prediction, truth in zip(found[order].tolist(), wanted[order].tolist(), strict=True):
            if kept[prediction] and missed[truth]:
                kept[prediction] = missed[truth] = False
                table[self.true.label[truth], self.predicted.label[prediction]] += 1
        table[:-1, -1] = np.bincount(self.true.label[missed], minlength=classes)
        table[-1, :-1] = np.bincount(self.predicted.label[kept], minlength=classes)
        return table


def _overlapping(predicted: Columns, true: Columns, masks: bool) -> tuple[Array, Array, Array]:
    """Each prediction and true object, of whatever classes, that overlap enough to match; and by how much."""
    pairs = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for image in range(len(true.bounds) - 1):
        (found, found_shapes), (wanted, wanted_shapes) = (
            predicted.shapes(image, masks),
            true.shapes(image, masks),
        )
        if len(found) and len(wanted):
            table = iou(found_shapes, wanted_shapes, true.crowd[wanted]).T
            columns, rows = divmod(np.flatnonzero(table >= IOU_THRESHOLDS[0]), len(found))
            pairs.append((found[rows], wanted[columns], table[columns, rows]))
    found, wanted, overlap = map(np.concatenate, zip(*pairs, strict=True))
    return found, wanted, overlap


def _rank_in_group(groups: Array, scores: Array) -> Array:
    # By group first: groups are nearly in order already, so nothing jumps about in memory.
    order = np.argsort(groups - 1j * scores, kind="stable")
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return rank


def _match(found: Array, wanted: Array, overlap: Array, rank: Array, true_count: int) -> Array:
    """Best score first, each prediction takes the free true object that it overlaps most.

    Predictions of equal rank are of different images or classes, so they choose at the same time.
    """
    right = np.zeros((len(IOU_THRESHOLDS), len(rank)), bool)
    taken = np.zeros((len(IOU_THRESHOLDS), true_count), bool)
    order = np.lexsort([-wanted, -overlap, found, rank[found]])
    for turn in np.split(order, np.flatnonzero(np.diff(rank[found[order]])) + 1):
        levels, places = np.nonzero((overlap[turn] >= IOU_THRESHOLDS[:, None]) & ~taken[:, wanted[turn]])
        is_first_choice = np.diff(levels * len(rank) + found[turn[places]], prepend=-1) != 0
        levels, chosen = levels[is_first_choice], turn[places[is_first_choice]]
        right[levels, found[chosen]] = taken[levels, wanted[chosen]] = True
    return right


def _curve(is_right: Array, total: int) -> Array:
    hits = is_right.cumsum()
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    envelope: Array = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[np.searchsorted(hits / total, RECALLS)]
