"""Graphs that give maps as large as the picture."""

import numpy as np

from cvtool.backends.onnx_graph import Value, cast, constant, joined, op, part
from cvtool.export.pictures import (
    nearest_resized,
    shortest,
    size_of,
    stretched,
    winners,
    with_short_side,
)
from cvtool.export.ports import IMAGE, LABEL_MAP, PLANE, Port, Results
from cvtool.export.resampling import resized
from cvtool.export.tiling import as_one_tile, run_tiled
from cvtool.predict.boundary import BOUNDARY_LOGIT, BoundaryInstances
from cvtool.predict.colorrl import ColouredInstances
from cvtool.predict.semantic import SemanticSegmenter
from cvtool.predict.trained import TrainedPredictor

_CERTAINTY = Port("certainty", np.float32, PLANE, "How likely each pixel's class is, from 0 to 1.")
_BOUNDARY = Port(
    "boundary",
    np.bool_,
    PLANE,
    "The outlines of objects. It remains to number the connected pieces of the labelled pixels without "
    "these, and to grow them back over the outlines.",
)
_COLOURS = Port(
    "colours",
    np.uint8,
    PLANE,
    "Touching objects differ in colour, and 0 is the background. It remains to number the connected "
    "pieces of each colour, and to give slivers to their neighbours.",
)
_STEP_LOGITS = Port(
    "step_logits",
    np.float32,
    ("steps", "seen_height", "seen_width"),
    "At the scale that the network saw. Bit t of a colour is set where the logit of step t is above 0.",
)
_LEAST_AREA = Port("least_area", np.float32, (), "Objects of fewer of the picture's pixels are noise.")


def label_map(segmenter: SemanticSegmenter) -> Results:
    image = IMAGE.as_input()
    logits, extent, _ = _logits(segmenter, image)
    return {LABEL_MAP: _class_ids(segmenter, winners(logits, size_of(image), extent))}


def boundaries(segmenter: BoundaryInstances) -> Results:
    image = IMAGE.as_input()
    size, (logits, extent, seen) = size_of(image), _logits(segmenter, image)
    classes = op.Slice(logits, [0], [-1])
    return {
        LABEL_MAP: _class_ids(segmenter, winners(classes, size, extent)),
        _CERTAINTY: stretched(_highest_chance(classes), size, extent),
        _BOUNDARY: op.Greater(stretched(part(logits, -1), size, extent), BOUNDARY_LOGIT),
        _LEAST_AREA: _least_area(segmenter, size, seen),
    }


def colours(segmenter: ColouredInstances) -> Results:
    """In one piece if the encoder can: two tiles would colour the same object differently."""
    image, spec = IMAGE.as_input(), segmenter.spec
    size, steps = size_of(image), spec.options["steps"]
    scaled = op.Ceil(cast(shortest(size), np.float64) * constant(spec.options["scale"], np.float64))
    seen = with_short_side(size, segmenter.request.size or cast(scaled, np.int64))

    def run(tile: Value) -> Value:
        return op.Concat(*segmenter.network(tile), axis=0)

    pixels = resized(image, seen)
    planes = run_tiled(run, pixels, spec.fixed_side)[0] if spec.fixed_side else run(as_one_tile(pixels))
    planes = op.Slice(planes, [0, 0], seen, [1, 2])
    logits, classes = op.Split(planes, [steps, len(spec.classes)], _outputs=2)
    bits = cast(op.Greater(logits, 0.0), np.int64)
    is_object, values = part(bits, 0), op.Reshape(constant(1 << np.arange(steps)), joined(steps, 1, 1))
    maps = {
        LABEL_MAP: _class_ids(segmenter, (op.ArgMax(classes, keepdims=0) + 1) * is_object),
        _CERTAINTY: op.Sigmoid(part(logits, 0)) * _highest_chance(classes),
        _COLOURS: op.ReduceSum(bits * values, [0], keepdims=0) * is_object,
    }
    results = {port: nearest_resized(plane, size) for port, plane in maps.items()}
    return results | {_STEP_LOGITS: logits, _LEAST_AREA: _least_area(segmenter, size, seen)}


def _logits(segmenter: TrainedPredictor, image: Value) -> tuple[Value, Value, Value]:
    """With how many of their rows and columns the picture covers, and the size that the network saw."""
    seen = with_short_side(size_of(image), segmenter.size) if segmenter.size else size_of(image)
    pixels = resized(image, seen) if segmenter.size else image
    logits, stride = run_tiled(lambda tile: segmenter.network(tile)[0], pixels, segmenter.spec.fixed_side)
    return logits, cast(seen, np.float32) / cast(stride, np.float32), seen


def _class_ids(segmenter: TrainedPredictor, outputs: Value) -> Value:
    return part(constant([-1] * segmenter.spec.background + list(segmenter.classes), np.int32), outputs)


def _highest_chance(logits: Value) -> Value:
    return op.ReduceMax(op.Softmax(logits, axis=0), [0], keepdims=0)


def _least_area(segmenter: TrainedPredictor, size: Value, seen: Value) -> Value:
    scale = cast(shortest(size), np.float32) / cast(shortest(seen), np.float32)
    return scale * scale * segmenter.spec.least_area
