"""The outputs of a panoptic model, from the query that won each pixel.

Queries count from 1 here, and so do their `places` in the class table. 0 is for pixels that none has.
"""

import numpy as np

from cvtool.backends.onnx_graph import Value, cast, constant, length, op, part, tally
from cvtool.export.ports import CLASS_IDS, LABEL_MAP, PLANE, SCORES, Port, Results
from cvtool.predict.detector import Detector

_SEGMENT_MAP = Port("segment_map", np.int32, PLANE, "Each pixel's segment, counting from 0; -1 for none.")
_THINGS = Port("things", np.bool_, ("segments",), "Whether each is one object, or all of some stuff.")


def owners_of(detector: Detector, places: Value) -> Value:
    """For each query, the one whose segment it adds to: a thing's own, or the first of the same stuff."""
    first_alike = op.ArgMax(cast(op.Equal(op.Unsqueeze(places, [1]), places), np.int32), axis=1, keepdims=0)
    return op.Where(_is_thing(detector, places), op.Range(0, length(places), 1), first_alike)


def segments(detector: Detector, ids: Value, places: Value, scores: Value) -> Results:
    """`ids` gives each pixel its owner."""
    class_ids = part(constant([-1, *detector.classes]), places)
    is_wanted = part(constant([False, *detector.is_wanted]), places)
    is_kept = op.And(is_wanted, op.Greater(tally(ids, length(places)), 0))
    numbers = op.Where(is_kept, op.CumSum(cast(is_kept, np.int64), 0) - 1, -1)
    return {
        LABEL_MAP: part(op.Where(is_kept, class_ids, -1), ids),
        _SEGMENT_MAP: part(numbers, ids),
        SCORES._replace(shape=_THINGS.shape): op.Compress(scores, is_kept),
        CLASS_IDS._replace(shape=_THINGS.shape): op.Compress(class_ids, is_kept),
        _THINGS: op.Compress(_is_thing(detector, places), is_kept),
    }


def _is_thing(detector: Detector, places: Value) -> Value:
    return part(constant([False, *detector.is_thing]), places)
