"""How much boxes overlap. Each function takes xyxy boxes of shapes (..., 4) that broadcast together."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from cvtool.media.frame import Size
from cvtool.records import Box, Object

Boxes = NDArray[np.float64]

# A box that ends within this share of the picture's side from its edge may go on beyond it.
_EDGE = 0.01


def boxes_of(objects: Iterable[Object]) -> Boxes:
    return np.array([found.box for found in objects], float).reshape(-1, 4)


def as_box(edges: Boxes) -> Box:
    left, top, right, bottom = (edges.round(2) + 0).tolist()  # no -0
    return left, top, right, bottom


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return _areas(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def _areas(widths: NDArray[np.float64], heights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(widths, 0) * np.maximum(heights, 0)


def intersections(first: Boxes, second: Boxes) -> Boxes:
    """Boxes that do not meet give one without area."""
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return np.concatenate(corners, -1)


def ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    # Edge by edge: NumPy is several times slower along an axis as short as a box.
    left, top = (np.maximum(first[..., edge], second[..., edge]) for edge in (0, 1))
    right, bottom = (np.minimum(first[..., edge], second[..., edge]) for edge in (2, 3))
    shared = _areas(right - left, bottom - top)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-9)


def at_edge(box: Boxes, size: Size) -> NDArray[np.bool_]:
    """Which of its four sides lie on the edge of a picture."""
    flags: NDArray[np.bool_] = np.abs(box - (0, 0, *size)) <= _EDGE * np.tile(size, 2)
    return flags


def best_pairs(fits: NDArray[np.float64], least: float) -> dict[int, int]:
    """A column for each row that gets one, so that the fits, each at least `least`, add up to the most."""
    allowed = fits >= least
    if allowed.sum(0).max(initial=0) <= 1 and allowed.sum(1).max(initial=0) <= 1:
        return {int(row): int(column) for row, column in np.argwhere(allowed)}
    from scipy.optimize import linear_sum_assignment  # slow to import, and quiet scenes do without

    rows, columns = linear_sum_assignment(fits * allowed, maximize=True)
    return {int(row): int(column) for row, column in zip(rows, columns, strict=True) if allowed[row, column]}
