"""Every score that applies to some predictions and their truth."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
from pycocotools.mask import area

from cvtool.metrics import pixels
from cvtool.metrics.average_precision import Array, Columns, Matching
from cvtool.records import BACKGROUND, Object, Record, Segment
from cvtool.regions import as_rle, objects_in

Scores = dict[str, Any]


def score(predicted: Sequence[Record], true: Sequence[Record], known: Iterable[str] = ()) -> Scores:
    """`predicted[i]` and `true[i]` are about the same picture, and classes are matched by name."""
    return Evaluation(predicted, true, known).scores


class Evaluation:
    """The scores, and what a report shows of how they came about."""

    def __init__(
        self,
        predicted: Sequence[Record],
        true: Sequence[Record],
        known: Iterable[str] = (),
        only: Collection[str] = (),
    ) -> None:
        """Predictions are scored if their class occurs in the truth, or is among the `known`.

        `only` narrows the classes reported. The other classes' pixels still count against them.
        """
        self._only = only
        self.predicted, self.true = predicted, true
        self.labels = sorted({each.label for record in true for each in record.findings}.union(known))
        self._index = {label: index for index, label in enumerate(self.labels)}
        self.scores: Scores = {}
        self._per_class: dict[int, Scores] = defaultdict(dict)
        self.curves: dict[str, dict[int, Array]] = {}
        self.matching: Matching | None = None
        self.threshold = 0.0
        """The best one, if the predictions were not cut at any."""
        self.confusion: Array | None = None
        self.badness = np.zeros(len(true))
        """Orders the pictures from best to worst."""

        true_kinds, predicted_kinds = _kinds(true), _kinds(predicted)
        if not is_masked(true):
            true_kinds.discard("masks")
        if "labels" in true_kinds & predicted_kinds:
            self._score_labels()
        if all(kinds & {"objects", "panoptic"} for kinds in (true_kinds, predicted_kinds)):
            self._score_objects(predicted_kinds, true_kinds)
        has_masks = all(kinds & {"masks", "segments"} for kinds in (true_kinds, predicted_kinds))
        if has_masks and "segments" in true_kinds | predicted_kinds:
            self._score_classes_of_pixels("segments" in true_kinds)
        if all(kinds & {"masks", "panoptic"} for kinds in (true_kinds, predicted_kinds)):
            self._score_regions("segments" in true_kinds, "panoptic" in predicted_kinds)
        self.scores["per_class"] = {
            self.labels[index]: each
            for index, each in sorted(self._per_class.items())
            if not only or self.labels[index] in only
        }

    def _average(self, name: str, by_class: dict[int, float]) -> None:
        by_class = {
            index: value
            for index, value in by_class.items()
            if not self._only or self.labels[index] in self._only
        }
        for index, value in by_class.items():
            self._per_class[index][name] = float(value)
        if by_class:
            self.scores[name] = fmean(by_class.values())

    def _score_labels(self) -> None:
        self.confusion = np.zeros((len(self.labels) + 1,) * 2, int)
        for place, (guess, truth) in enumerate(zip(self.predicted, self.true, strict=True)):
            if truth.labels:
                top = max(guess.labels or (), key=lambda each: each.score or 0, default=None)
                is_right = top is not None and any(each.label == top.label for each in truth.labels)
                column = self._index.get(top.label, -1) if top else -1
                self.confusion[column if is_right else self._index[truth.labels[0].label], column] += 1
                self.badness[place] = 0 if is_right else 1 + (top.score or 0 if top else 0)
        totals = self.confusion.sum(axis=1)
        for index in np.flatnonzero(totals).tolist():
            accuracy = float(self.confusion[index, index] / totals[index])
            self._per_class[index] |= {"count": int(totals[index]), "accuracy": accuracy}
        self.scores["accuracy"] = float(self.confusion.trace() / max(1, totals.sum()))

    def _score_objects(self, predicted_kinds: set[str], true_kinds: set[str]) -> None:
        found = [
            [each for each in objects_in(record, things_only=True) if each.label in self._index]
            for record in self.predicted
        ]
        predicted = Columns(found, self._index)
        true = Columns([objects_in(record, things_only=True) for record in self.true], self._index)
        has_masks = all(kinds & {"masks", "panoptic"} for kinds in (predicted_kinds, true_kinds))
        for index, count in enumerate(np.bincount(true.label[~true.optional]).tolist()):
            if count:
                self._per_class[index]["count"] = count
        for shape in ("box", "mask")[: 1 + has_masks]:
            self.matching = Matching(predicted, true, masks=shape == "mask")
            self.curves[shape] = curves = self.matching.curves()
            for name, levels in (("ap", slice(None)), ("ap50", 0), ("ap75", 5)):
                self._average(
                    f"{shape}_{name}", {index: each[levels].mean() for index, each in curves.items()}
                )
        assert self.matching
        given, best = self.matching.operating_points()
        self.scores |= {"precision": given.precision, "recall": given.recall, "f1": given.f1}
        if any(each.score is not None for each in predicted.objects):
            self.scores |= {f"best_{name}": value for name, value in asdict(best).items()}
        if any(record.threshold == 0 for record in self.predicted):
            self.threshold = best.threshold
        for index in curves:
            given, best = self.matching.operating_points(index)
            self._per_class[index] |= {"precision": given.precision, "recall": given.recall}
            if "best_f1" in self.scores:
                self._per_class[index] |= {"best_threshold": best.threshold, "best_f1": best.f1}
        self.badness = self.matching.mistakes(self.threshold)

    def _score_classes_of_pixels(self, has_void: bool) -> None:
        """Outside true segments lies void; outside true objects, background on which claims are wrong."""
        size = len(self.labels) + 1
        self.confusion, self.badness = np.zeros((size, size), int), np.zeros(len(self.true))
        unclaimed = self._index.get(BACKGROUND, -1)
        for place, (guess, truth) in enumerate(zip(self.predicted, self.true, strict=True)):
            true, predicted = self._regions(truth), self._regions(guess, self.threshold)
            table = np.zeros_like(self.confusion)
            cells = np.ix_(
                [*self._classes(true), -1], [*self._classes(predicted), unclaimed if guess.width else -1]
            )
            np.add.at(table, cells, pixels.shared_pixels(true, predicted))
            table[-1] *= not has_void
            self.confusion += table
            self.badness[place] = 1 - table.trace() / table.sum() if table.any() else 0
        self._average("miou", pixels.class_ious(self.confusion))
        if has_void:
            self.scores["pixel_accuracy"] = float(self.confusion.trace() / max(1, self.confusion.sum()))

    def _score_regions(self, has_void: bool, with_stuff: bool) -> None:
        counts, rand_errors = np.zeros((2, len(self.labels))), []
        for guess, truth in zip(self.predicted, self.true, strict=True):
            true, predicted = self._regions(truth), self._regions(guess, self.threshold)
            shared = pixels.shared_pixels(true, predicted)
            optional = np.array(
                [each.crowd or (isinstance(each, Object) and each.difficult) for each in true], bool
            )
            counts += pixels.panoptic_counts(
                shared, self._classes(true), optional, self._classes(predicted), len(self.labels), has_void
            )
            is_stuff = np.array([isinstance(each, Segment) and not each.thing for each in true], bool)
            counted = np.append(~optional & (with_stuff | ~is_stuff), True)
            if (error := pixels.adapted_rand_error(shared[counted])) is not None:
                rand_errors.append(error)
        self._average("pq", {index: each / total for index, (each, total) in enumerate(counts.T) if total})
        if rand_errors:
            self.scores["arand"] = fmean(rand_errors)

    def _regions(self, record: Record, threshold: float = 0) -> list[Object | Segment]:
        """Those that have a mask, in the order in which they claim pixels: sure and small first."""
        every: Sequence[Object | Segment] = record.segments or record.objects or ()
        kept = [each for each in every if each.mask and each.label in self._index]
        kept = [each for each in kept if each.score is None or each.score >= threshold]
        return sorted(kept, key=lambda each: (each.crowd, -(each.score or 0), _pixel_count(each)))

    def _classes(self, regions: Sequence[Object | Segment]) -> Array:
        return np.array([self._index[each.label] for each in regions], int)


def is_masked(true: Iterable[Record]) -> bool:
    """Whether nearly all objects have masks. A few polygons do not make a set of boxes one of masks."""
    has_mask = [each.mask is not None for record in true for each in record.objects or () if not each.crowd]
    return sum(has_mask) > 0.9 * len(has_mask)


def _pixel_count(region: Object | Segment) -> int:
    return int(area(as_rle(region.mask))) if region.mask else 0


def _kinds(records: Sequence[Record]) -> set[str]:
    present = {
        "labels": any(record.labels is not None for record in records),
        "objects": any(record.objects is not None for record in records),
        "masks": any(each.mask for record in records for each in record.objects or ()),
        "segments": any(record.segments is not None for record in records),
        "panoptic": any(each.thing is not None for record in records for each in record.segments or ()),
    }
    if not any(record.findings for record in records):  # finding nothing scores 0 on all that applies
        present["masks"], present["panoptic"] = present["objects"], present["segments"]
    return {kind for kind, is_present in present.items() if is_present}
