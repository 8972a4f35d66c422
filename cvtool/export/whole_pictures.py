"""Graphs that say one thing of a picture or a clip."""

import numpy as np
from PIL import Image

from cvtool.backends.onnx_graph import Value, cast, constant, length, op, part, stacked
from cvtool.export.pictures import shortest, size_of, with_short_side
from cvtool.export.ports import IMAGE, Port, Results
from cvtool.export.resampling import resized
from cvtool.media.viewing import Viewing
from cvtool.predict.classifier import LARGE, WholePicturePredictor

_FRAMES = Port("frames", np.uint8, ("frames", *IMAGE.shape), "The upright RGB frames of a video, in order.")
_PROBABILITIES = Port("probabilities", np.float32, ("classes",), "Of each class, in the order of `classes`.")
_CLASS_ID = Port("class_id", np.int32, (), "The likeliest class, as a key of `classes`.")
_EMBEDDING = Port("embedding", np.float32, ("features",), "Not normalised; compare two by their cosine.")


def probabilities(classifier: WholePicturePredictor) -> Results:
    return class_results(classifier, _mean_output(classifier))


def class_results(classifier: WholePicturePredictor, chances: Value) -> Results:
    likeliest = part(constant(list(classifier.classes)), op.ArgMax(chances, keepdims=0))
    return {_PROBABILITIES: chances, _CLASS_ID: likeliest}


def embedding(encoder: WholePicturePredictor) -> Results:
    return {_EMBEDDING: _mean_output(encoder)}


def _mean_output(predictor: WholePicturePredictor) -> Value:
    if not predictor.spec.clips:
        return predictor.network(_fitted(predictor, IMAGE.as_input()))[0]
    frames = _FRAMES.as_input()
    views = _views(predictor.viewing, length(frames))

    def output(view: Value) -> Value:
        numbers = part(views, view)
        clip = stacked(length(numbers), lambda n: _fitted(predictor, part(frames, part(numbers, n))))
        return predictor.network(clip)[0]

    return op.ReduceMean(stacked(length(views), output), [0], keepdims=0)


def _fitted(predictor: WholePicturePredictor, image: Value) -> Value:
    side, spec, size = predictor.side, predictor.spec, size_of(image)
    if spec.clips and spec.clips.stretched:
        return resized(image, constant([side, side]))
    short = max(side, int(side / spec.crop_share))
    is_large = op.Greater(shortest(size), LARGE * short)
    reduced = resized(image, op.Where(is_large, with_short_side(size, 2 * short), size))
    scaled = with_short_side(size, short)
    corner = cast(op.Round(cast(scaled - side, np.float32) / 2), np.int64)
    edges = (op.Unsqueeze(corner, [1]) + constant([0, side])) * op.Unsqueeze(size_of(reduced), [1])
    region = cast(edges, np.float64) / cast(op.Unsqueeze(scaled, [1]), np.float64)
    return resized(reduced, constant([side, side]), Image.Resampling.BICUBIC, region)


def _views(viewing: Viewing, count: Value) -> Value:
    """(views, frames) numbers, as `Viewing.views` gives them."""
    span = viewing.frames * viewing.stride
    gaps = op.Min((count + span - 1) / span, viewing.most_views) - 1
    views, steps = cast(op.Range(0, gaps + 1, 1), np.float64), constant(range(viewing.frames), np.float64)
    positions = op.Where(op.Greater(gaps, 0), views / cast(op.Max(gaps, 1), np.float64), 0.5)
    last = cast(count - 1, np.float64)
    room = last - (span - viewing.stride)
    in_step = op.Unsqueeze(op.Round(positions * room), [1]) + steps * viewing.stride
    spread = op.Round(steps * last / max(1, viewing.frames - 1))
    return cast(op.Where(op.Less(room, 0), spread, in_step), np.int64)
