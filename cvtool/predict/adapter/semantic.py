"""A class for every pixel, from a model of transformers."""

import functools
from collections.abc import Callable

import numpy as np

from cvtool.backends.network import Array
from cvtool.media.frame import Frame, Size
from cvtool.predict.adapter.maps import best_classes
from cvtool.predict.adapter.pictures import View, view_of, window_starts
from cvtool.predict.adapter.predictors import Adapted
from cvtool.records import Record, Segment
from cvtool.regions import ValueRuns


class PixelLabeller(Adapted):
    @property
    def _stage_options(self) -> dict[str, object]:
        return {"via": self.via}

    def _fill(self, record: Record, frame: Frame) -> None:
        view = view_of(frame, self.preparation)
        runs = ValueRuns.of(
            (self._of_windows if self.preparation.splits else self._of_whole)(view, frame.size)
        )
        record.segments = [
            Segment(label=self.classes[class_id], class_id=class_id, area=area, mask=runs.mask([class_id]))
            for class_id, area in runs.areas().items()
            if self._wanted(self.classes[class_id])
        ]

    def _of_whole(self, view: View, size: Size) -> Array:
        (scores,) = self.network(view.windows[0])
        columns, rows = np.multiply(scores.shape[:0:-1], view.size) / view.canvas
        scores = scores[:, : max(1, round(rows)), : max(1, round(columns))]
        return best_classes(lambda first, last: scores[:, first:last], scores.shape, size)

    def _of_windows(self, view: View, size: Size) -> Array:
        """Windows run as their rows are reached, so that a long strip's scores are never all in memory."""
        is_wide, side = view.size[0] >= view.size[1], view.canvas[0]
        starts = window_starts(max(view.size), side)

        @functools.lru_cache(3)
        def scores_of(window: int) -> Array:
            (scores,) = self.network(view.windows[window])
            return scores.swapaxes(1, 2) if is_wide else scores

        rows_between = functools.partial(_mean_of_windows, scores_of, starts, side)
        shape = len(self.classes), max(view.size), side
        return (
            best_classes(rows_between, shape, size[::-1]).T
            if is_wide
            else best_classes(rows_between, shape, size)
        )


def _mean_of_windows(
    scores_of: Callable[[int], Array], starts: list[int], side: int, first: int, last: int
) -> Array:
    near = [(scores_of(n), start) for n, start in enumerate(starts) if first - side < start < last]
    total = np.zeros((len(near[0][0]), last - first, side), np.float32)
    counts = np.zeros((last - first, 1), np.float32)
    for scores, start in near:
        top, bottom = max(first, start), min(last, start + side)
        total[:, top - first : bottom - first] += scores[:, top - start : bottom - start]
        counts[top - first : bottom - first] += 1
    return total / counts
