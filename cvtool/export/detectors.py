"""Graphs that find boxes."""

from typing import NamedTuple

import numpy as np

from cvtool.backends.onnx_graph import Value, cast, constant, count, joined, length, op, part
from cvtool.export.pictures import at_corners, longest, scaled_within, size_of
from cvtool.export.ports import BOXES, CLASS_IDS, IMAGE, SCORES, Results
from cvtool.export.resampling import resized
from cvtool.predict.detector import GRID, Detector, usual_long_side
from cvtool.predict.detr import DetrDetector
from cvtool.predict.yolo import FAINT, MOST_FAINT, PADDING, YoloDetector

# Scores are rounded to five decimals before they meet the threshold.
_ROUNDING = 5e-6


class Found(NamedTuple):
    """Best first."""

    boxes: Value
    """In 0..1."""
    scores: Value
    places: Value
    """In the class table."""

    def only(self, indices: Value) -> "Found":
        return Found._make(part(each, indices) for each in self)

    def results(self, detector: Detector, image: Value) -> Results:
        """Boxes are rounded as in records, so that SAM gets the same prompts as in the command."""
        return {
            BOXES: op.Round(self.boxes * at_corners(size_of(image) * 100)) / 100,
            SCORES: self.scores,
            CLASS_IDS: part(constant(list(detector.classes)), self.places),
        }


def detr_boxes(detector: DetrDetector) -> Results:
    image = IMAGE.as_input()
    return detr_look(detector, image)[0].results(detector, image)


def detr_look(
    detector: DetrDetector, image: Value, every_class: bool = False
) -> tuple[Found, Value, list[Value]]:
    """The objects, the query that found each, and the network's extra outputs."""
    size = size_of(image)
    seen = (
        _size_on_grid(size, detector.size or 0) if detector.is_run else _fitted_size(size, *detector.limits)
    )
    boxes, scores, places, *extras = detector.network(resized(image, seen))
    is_kept = is_sure(detector, scores)
    if not every_class:
        is_kept = op.And(is_kept, part(constant(detector.is_wanted & detector.is_thing), places))
    queries = best_first(scores, is_kept)
    return Found(boxes, scores, places).only(queries), queries, extras


def yolo_boxes(detector: YoloDetector) -> Results:
    image = IMAGE.as_input()
    size = size_of(image)
    if side := detector.canvas_side:
        seen, canvas = op.Max(size * side / longest(size), 1), constant([side, side])
    else:
        seen = canvas = _size_on_grid(size, detector.size or 0)
    before = (canvas - seen) / 2
    margins = joined(before, 0, canvas - before - seen, 0)
    boxes, scores = detector.network(op.Pad(resized(image, seen), margins, constant(PADDING, np.uint8)))
    found = _suppressed(boxes, scores * constant(detector.is_wanted, np.float32), detector)
    boxes = op.Clip((found.boxes - at_corners(before)) / at_corners(seen), 0.0, 1.0)
    return (
        found._replace(boxes=boxes).only(best_first(found.scores, has_area(boxes))).results(detector, image)
    )


def _suppressed(boxes: Value, scores: Value, detector: YoloDetector) -> Found:
    """From (N, 4) boxes and their (N, classes) scores, in no order."""
    flat = op.Pad(op.Reshape(scores, [-1]), [0, 1])
    rank = op.Min(count(op.GreaterOrEqual(flat, FAINT)) + MOST_FAINT + 1, length(flat))
    too_faint = op.ReduceMin(op.TopK(flat, joined(rank), _outputs=2)[0])
    kept = op.NonMaxSuppression(
        op.Unsqueeze(boxes, [0]),
        op.Unsqueeze(op.Transpose(scores), [0]),
        joined(length(boxes)),
        constant([detector.iou], np.float32),
        op.Max(too_faint, detector.threshold - _ROUNDING),
    )
    places, anchors = (op.Gather(kept, constant(column), axis=1) for column in (1, 2))
    return Found(part(boxes, anchors), part(flat, anchors * len(detector.classes) + places), places)


def is_sure(detector: Detector, scores: Value) -> Value:
    return op.GreaterOrEqual(scores, detector.threshold - _ROUNDING)


def has_area(boxes: Value) -> Value:
    starts, ends = op.Split(boxes, axis=1, num_outputs=2, _outputs=2)
    return op.Greater(op.ReduceMin(ends - starts, [1], keepdims=0), 0.0)


def best_first(scores: Value, is_kept: Value) -> Value:
    ranked = op.Pad(op.Where(is_kept, scores, -1.0), [0, 1], -1.0)  # never empty
    return op.TopK(ranked, joined(count(is_kept)), _outputs=2)[1]


def _fitted_size(size: Value, short_side: int, long_side: int | None = None) -> Value:
    return scaled_within(size, short_side, long_side or usual_long_side(short_side))


def _size_on_grid(size: Value, short_side: int) -> Value:
    cells = op.Round(cast(_fitted_size(size, short_side), np.float32) / GRID)
    return op.Max(cast(cells, np.int64), 2) * GRID
