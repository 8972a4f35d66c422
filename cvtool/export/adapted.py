"""Graphs for the models of transformers, which follow each one's image processor."""

import numpy as np

from cvtool.backends.onnx_graph import (
    Value,
    cast,
    constant,
    count,
    for_each,
    joined,
    length,
    op,
    part,
    stacked,
    tally,
)
from cvtool.errors import UsageError
from cvtool.export.detectors import Found, best_first, has_area, is_sure
from cvtool.export.pictures import (
    at_corners,
    interpolated,
    longest,
    scaled_within,
    shortest,
    size_of,
    stretched,
    winners,
)
from cvtool.export.ports import IMAGE, LABEL_MAP, MASKS, Results
from cvtool.export.resampling import FILTERS, resized
from cvtool.export.scenes import owners_of, segments
from cvtool.export.whole_pictures import class_results
from cvtool.models.adapter.preparation import PADDING, Preparation
from cvtool.predict.adapter.predictors import Adapted, AdaptedClassifier, BoxFinder
from cvtool.predict.adapter.queries import LEAST_KEPT, SceneParser
from cvtool.predict.adapter.semantic import PixelLabeller


def probabilities(classifier: AdaptedClassifier) -> Results:
    return class_results(classifier, *_run(classifier)[1])


def boxes(finder: BoxFinder) -> Results:
    image, (seen, (corners, scores, *masks)) = IMAGE.as_input(), _run(finder)
    flat, outputs = op.Reshape(scores, [-1]), length(scores, 1)
    most = op.Min(length(flat), finder.spec.options["most_objects"] or length(scores))
    scores, best = op.TopK(flat, joined(most), _outputs=2)
    queries = best / outputs
    place_of = np.full(max(finder.slots) + 2, -1)  # the last stands for all outputs past the classes
    place_of[finder.slots] = np.where(finder.is_wanted & finder.is_thing, range(len(finder.slots)), -1)
    places = part(constant(place_of), op.Min(op.Mod(best, outputs), len(place_of) - 1))
    corners = op.Clip(part(corners, queries) * at_corners(_canvas(finder)) / at_corners(seen), 0.0, 1.0)
    kept = best_first(
        scores, op.And(op.And(is_sure(finder, scores), op.Greater(places, -1)), has_area(corners))
    )
    found, queries = Found(corners, scores, places).only(kept), part(queries, kept)
    if not masks:
        return found.results(finder, image)

    def mask(index: Value) -> Value:
        logits = part(masks[0], part(queries, index))
        logits = _on_canvas(finder, logits, seen) if finder.preparation.pad else logits
        return op.Greater(stretched(logits, size_of(image), antialias=False), 0.0)

    drawn = stacked(length(queries), mask, size_of(image))
    is_drawn = cast(op.ReduceMax(cast(drawn, np.uint8), [1, 2], keepdims=0), np.bool_)
    kept = best_first(found.scores, is_drawn)
    return found.only(kept).results(finder, image) | {MASKS: part(drawn, kept)}


def label_map(labeller: PixelLabeller) -> Results:
    seen, (scores,) = _run(labeller)
    covered = cast(op.Shape(scores, start=1) * seen, np.float32) / cast(_canvas(labeller), np.float32)
    scores = op.Slice(scores, [0, 0], op.Max(cast(op.Round(covered), np.int64), 1), [1, 2])
    return {LABEL_MAP: winners(scores, size_of(IMAGE.as_input()))}


def scenes(parser: SceneParser) -> Results:
    """By EoMT's rules."""
    size, (seen, (chances, logits)) = size_of(IMAGE.as_input()), _run(parser)
    scores, places = op.ReduceMax(chances, [1], keepdims=0), op.ArgMax(chances, axis=1, keepdims=0)
    queries = best_first(scores, op.And(is_sure(parser, scores), op.Less(places, len(parser.classes))))
    scores, places = part(scores, queries), part(places, queries)

    def compete(index: Value, highest: Value, winner: Value, holds: Value, claimed: Value) -> list[Value]:
        plane = _on_canvas(parser, part(logits, part(queries, index)), seen)
        mask = op.Sigmoid(stretched(plane, size, antialias=False))
        weighted = mask * part(scores, index)
        claims = op.GreaterOrEqual(mask, 0.5)
        wins = op.Greater(weighted, highest)
        return [
            op.Max(weighted, highest),
            op.Where(wins, index + 1, winner),
            op.Where(wins, cast(claims, np.int64), holds),
            joined(claimed, count(claims)),
        ]

    nobody = op.Expand(constant(0), size)
    start = constant(-1, np.float32), nobody, nobody, constant([0])
    _, winner, holds, claimed = for_each(length(queries), compete, *start)
    won, claimed = cast(tally(winner, length(claimed)), np.float64), cast(claimed, np.float64)
    survives = op.And(op.Greater(claimed, 0), op.Greater(won, claimed * constant(LEAST_KEPT)))
    places = op.Where(survives, op.Pad(places + 1, [1, 0]), 0)
    ids = part(owners_of(parser, places), winner * holds)
    return segments(parser, ids, places, op.Pad(scores, [1, 0]))


def _run(predictor: Adapted) -> tuple[Value, tuple[Value, ...]]:
    """The size of the resized picture, and the network's outputs for it."""
    preparation, image = predictor.preparation, IMAGE.as_input()
    if predictor.spec.encoder == "mask2former":
        raise UsageError("Mask2Former cannot be exported: ONNX Runtime does not load what torch writes of it")
    # A trace of code that is not ours may hold for the traced size alone.
    if not preparation.canvas or preparation.splits or preparation.resample not in FILTERS:
        raise UsageError(
            f"{predictor.request.model} cannot be exported: its processor has to scale a picture, "
            "bilinearly or bicubically, to one input of a fixed size"
        )
    seen = _resized_size(preparation, size_of(image))
    if preparation.antialias:
        pixels = resized(image, seen, preparation.resample)
    else:
        pixels = interpolated(image, seen)
    spare = _canvas(predictor) - seen  # negative where it is cropped
    before = spare / 2 if preparation.crop else constant([0, 0])
    dtype = np.float32 if preparation.in_floats else np.uint8
    fill = constant(PADDING if preparation.hides_padding else 0, dtype)
    return seen, predictor.network(op.Pad(cast(pixels, dtype), joined(before, 0, spare - before, 0), fill))


def _canvas(predictor: Adapted) -> Value:
    assert predictor.preparation.canvas
    return constant(predictor.preparation.canvas[::-1])


def _on_canvas(predictor: Adapted, logits: Value, seen: Value) -> Value:
    """At the size of the network's input, without the padding."""
    return op.Slice(stretched(logits, _canvas(predictor), antialias=False), [0, 0], seen)


def _resized_size(preparation: Preparation, size: Value) -> Value:
    if preparation.size and not preparation.fits_inside:
        return constant(preparation.resized(preparation.size)[::-1])
    if preparation.size:
        sides = cast(size, np.float64)
        size = cast(sides * shortest(constant(preparation.size[::-1], np.float64) / sides), np.int64)
    else:
        size = _in_proportion(size, preparation.short, preparation.long)
    multiple = abs(preparation.multiple)
    return op.Max((size + (multiple - 1) * (preparation.multiple > 0)) / multiple * multiple, 1)


def _in_proportion(size: Value, short_side: int, long_side: int | None) -> Value:
    scaled = scaled_within(size, short_side, long_side)
    fits = op.And(
        op.Equal(shortest(scaled), shortest(size)), op.LessOrEqual(longest(size), long_side or longest(size))
    )
    return op.Where(fits, size, scaled)
