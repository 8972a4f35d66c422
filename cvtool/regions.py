"""Geometry of masks that is worked out on their runs, without an array of pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cvtool.masks import Runs, from_runs, to_runs
from cvtool.records import Box, Mask, Object, Record


@dataclass(frozen=True)
class ValueRuns:
    """A picture of class or object numbers, as runs of equal value down its columns."""

    size: tuple[int, int]
    starts: Runs
    values: NDArray[np.int64]

    @classmethod
    def of(cls, picture: NDArray[Any]) -> Self:
        flat = picture.ravel(order="F")
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        return cls((picture.shape[0], picture.shape[1]), starts, flat[starts].astype(np.int64))

    @property
    def lengths(self) -> Runs:
        return np.diff(self.starts, append=self.size[0] * self.size[1])

    def areas(self) -> dict[int, int]:
        values, which = np.unique(self.values, return_inverse=True)
        return dict(zip(values.tolist(), np.bincount(which, self.lengths).astype(int).tolist(), strict=True))

    def mask(self, values: Sequence[int]) -> Mask:
        """The pixels that have any of `values`."""
        edges = self.starts[np.diff(np.isin(self.values, values), prepend=False)]
        return self._mask_between(edges)

    def masks(self) -> dict[int, Mask]:
        """Of each value. Calling `mask` for each would go over all runs each time."""
        order = self.values.argsort(kind="stable")
        values, firsts = np.unique(self.values[order], return_index=True)
        spans = np.split(np.column_stack([self.starts, self.starts + self.lengths])[order], firsts[1:])
        return {
            value: self._mask_between(own.ravel()) for value, own in zip(values.tolist(), spans, strict=True)
        }

    def _mask_between(self, edges: Runs) -> Mask:
        total = self.size[0] * self.size[1]
        return from_runs(np.diff(edges[edges < total], prepend=0, append=total), self.size)


def box_of(mask: Mask) -> Box:
    from pycocotools.mask import toBbox

    left, top, width, height = toBbox(as_rle(mask)).tolist()
    return left, top, left + width, top + height


def as_rle(mask: Mask) -> dict[str, Any]:
    """The form that pycocotools takes."""
    return {"size": mask.size, "counts": mask.counts}


def objects_in(record: Record, things_only: bool = False) -> list[Object]:
    """Its objects or, failing those, its segments with a box around each."""
    if record.objects is not None:
        return record.objects
    return [
        Object(
            label=segment.label,
            class_id=segment.class_id,
            score=segment.score,
            box=box_of(segment.mask),
            mask=segment.mask,
            id=segment.id,
            area=segment.area,
            crowd=segment.crowd,
        )
        for segment in record.segments or ()
        if segment.thing or not things_only
    ]


def overlap_table(rows: Sequence[Mask], columns: Sequence[Mask]) -> NDArray[np.int64]:
    """Pixels shared by each pair of masks; the last row and column count pixels that are in no mask.

    Where masks of one side overlap, the earlier has the pixel.
    """
    edges = [to_runs(mask).cumsum() for mask in (*rows, *columns)]
    cuts = np.unique(np.concatenate([[0], *edges]))
    shape = len(rows) + 1, len(columns) + 1
    cells = _owners(edges[: len(rows)], cuts) * shape[1] + _owners(edges[len(rows) :], cuts)
    return np.bincount(cells, np.diff(cuts), shape[0] * shape[1]).astype(np.int64).reshape(shape)


def mask_iou(first: Mask, second: Mask) -> float:
    shared = overlap_table([first], [second])
    return float(shared[0, 0] / max(1, shared.sum() - shared[1, 1]))


def _owners(masks: Sequence[Runs], cuts: Runs) -> NDArray[np.int64]:
    """Which mask has each stretch of pixels between two cuts."""
    owners = np.full(len(cuts) - 1, len(masks))
    for index, edges in reversed(list(enumerate(masks))):
        places = np.searchsorted(cuts, edges[: len(edges) // 2 * 2])
        if len(places):
            inside = np.repeat(np.arange(len(places) - 1) % 2 == 0, np.diff(places))
            owners[places[0] : places[-1]][inside] = index
    return owners
