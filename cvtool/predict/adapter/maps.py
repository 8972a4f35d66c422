"""Brings coarse masks and scores to a picture's size, in memory that does not grow with it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from cvtool.backends.network import Array
from cvtool.masks import Patch
from cvtool.media.frame import Size
from cvtool.predict.adapter.pictures import View, interpolated
from cvtool.predict.upsampling import Band
from cvtool.records import Mask

_VALUES_AT_ONCE = 1 << 22
_CELLS_AT_ONCE = 128


def row_bands(rows: range, values_per_row: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // values_per_row)
    return (slice(top, min(rows.stop, top + step)) for top in rows[::step])


def unpadded(logits: Array, view: View) -> Array:
    """Of masks that cover the canvas, the part that covers the picture."""
    if view.size == view.canvas:
        return logits
    return interpolated(logits, view.canvas, slice(view.size[1]), slice(view.size[0]))


def positive_window(logits: Array, size: Size) -> tuple[range, range] | None:
    """The rows and columns of a picture of `size` beyond which `logits` stay negative."""
    spans = []
    for axis, length in enumerate(size[::-1]):
        cells = np.flatnonzero((logits > 0).any(1 - axis))
        if not len(cells):
            return None
        scale = length / logits.shape[axis]
        spans.append(
            range(max(0, int((cells[0] - 1) * scale)), min(length, math.ceil((cells[-1] + 2) * scale)))
        )
    return spans[0], spans[1]


def drawn(logits: Array, size: Size) -> tuple[Mask | None, float]:
    """Where `logits` are positive in a picture of `size`, if anywhere, and their mean sigmoid there."""
    if not (window := positive_window(logits, size)):
        return None, 0
    rows, columns = window
    parts, total = [], 0.0
    for band in row_bands(rows, len(columns)):
        values = interpolated(logits, size, band, slice(columns.start, columns.stop))
        parts.append(values > 0)
        total += float(sigmoid(values[parts[-1]]).sum())
    patch = Patch(np.concatenate(parts), columns.start, rows.start)
    area = np.count_nonzero(patch.inside)
    return (patch.encode(size[::-1]), total / area) if area else (None, 0)


def mask_where_positive(logits: Array, view: View, size: Size) -> Mask | None:
    return drawn(unpadded(logits, view), size)[0]


def sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def best_classes(rows_between: Callable[[int, int], Array], shape: tuple[int, ...], size: Size) -> Array:
    """The highest at each pixel. The scores, of `shape` (classes, rows, columns), come a band at a time."""
    (classes, cells, columns), (width, height) = shape, size
    # Only pixels near an edge are interpolated, so a band can be much larger than the budget.
    per_row = max(classes * width // 8, _VALUES_AT_ONCE * cells // (_CELLS_AT_ONCE * height), 1)
    bands = []
    for band in row_bands(range(height), per_row):
        top, bottom = band.start * cells / height, band.stop * cells / height
        first, last = max(0, math.floor(top - 0.5)), min(cells, math.ceil(bottom + 0.5))
        region = 0, top - first, columns, bottom - first
        scores = np.ascontiguousarray(rows_between(first, last))
        bands.append(Band(scores, region, (width, band.stop - band.start)).winners(classes))
    return np.concatenate(bands)
