"""Scores that count pixels: IoU by class, panoptic quality and the adapted Rand error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvtool.records import Object, Segment
from cvtool.regions import overlap_table

Regions = Sequence[Object | Segment]
Array = NDArray[Any]


def shared_pixels(true: Regions, predicted: Regions) -> Array:
    """(true, predicted); the last row and column are the pixels that no region has."""
    return overlap_table(
        [each.mask for each in true if each.mask], [each.mask for each in predicted if each.mask]
    )


def class_ious(confusion: Array) -> dict[int, float]:
    """Of each class that is true or predicted somewhere. The last row and column are of no class."""
    shared = confusion.diagonal()[:-1]
    either = (confusion.sum(axis=0) + confusion.sum(axis=1))[:-1] - shared
    return {int(label): float(shared[label] / either[label]) for label in np.flatnonzero(either)}


def panoptic_counts(
    shared: Array, true: Array, optional: Array, predicted: Array, classes: int, has_void: bool
) -> Array:
    """(2, classes): the summed IoU of matches, and matches plus half of all errors. PQ is their ratio.

    `true` and `predicted` are the regions' classes. Pixels outside the truth are excused if `has_void`.
    """
    true_areas, predicted_areas = shared.sum(axis=1)[:-1], shared.sum(axis=0)[:-1]
    on_void, shared = shared[-1, :-1] * has_void, shared[:-1, :-1]
    same = true[:, None] == predicted
    overlap = shared / np.maximum(1, true_areas[:, None] + predicted_areas - shared - on_void)
    matches = (overlap > 0.5) & same & ~optional[:, None]
    excused = on_void + (shared * (same & optional[:, None])).sum(axis=0) > predicted_areas / 2
    false = ~matches.any(axis=0) & ~excused & (predicted_areas > 0)
    weights = np.where(matches.any(axis=1), 1, 0.5 * (~optional & (true_areas > 0)))
    return np.array(
        [
            np.bincount(true, (overlap * matches).sum(axis=1), classes),
            np.bincount(true, weights, classes) + np.bincount(predicted, false / 2, classes),
        ]
    )


def adapted_rand_error(shared: Array) -> float | None:
    """1 less the F1 of "these two pixels are of one object", over the pixels of true objects."""
    shared = shared[:-1].astype(float)
    both, true, predicted = (
        float((sizes * (sizes - 1)).sum()) for sizes in (shared, shared.sum(axis=1), shared.sum(axis=0))
    )
    return 1 - 2 * both / (true + predicted) if true + predicted else None
