"""Picks the predictor for a job and a model. A new kind of model is one more line in the table."""

import pkgutil
from dataclasses import replace

from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import classes_of
from cvtool.predict.detector import Detector
from cvtool.predict.instances import PromptedInstances
from cvtool.predict.object_segments import ObjectSegments
from cvtool.predict.predictor import Predictor
from cvtool.predict.privacy import ThoroughFinder
from cvtool.predict.request import Request

# The predictor of each architecture. By name, so that a run imports only its own.
_TRAINED = {
    "timm": "cvtool.predict.classifier:ImageClassifier",
    "classifier": "cvtool.predict.classifier:ImageClassifier",
    "unet": "cvtool.predict.semantic:SemanticSegmenter",
    "deeplabv3plus": "cvtool.predict.semantic:SemanticSegmenter",
    "boundary": "cvtool.predict.boundary:BoundaryInstances",
    "colorrl": "cvtool.predict.colorrl:ColouredInstances",
    "videomae": "cvtool.predict.classifier:ImageClassifier",
}


def detector(request: Request) -> Predictor:
    return _native(request, "detect", "instances")


def classifier(request: Request) -> Predictor:
    return _native(request, "classify", "action")


def embedder(request: Request) -> Predictor:
    from cvtool.predict.embedding import Embedder

    checkpoint = find_checkpoint(request.model)
    if checkpoint.spec is None or checkpoint.spec.architecture in ("detr", "yolov3"):
        checkpoint.require_task("embed")
    assert checkpoint.spec
    return Embedder(checkpoint.spec, request)


def instance_predictor(request: Request) -> Predictor:
    found = _native(request, "detect", "instances")
    return PromptedInstances(found, request.mask_model) if isinstance(found, Detector) else found


def segmenter(request: Request, panoptic: bool = False) -> Predictor:
    if find_checkpoint(request.model).task == "segment" and not panoptic:
        return _native(request, "segment")
    return ObjectSegments(instance_predictor(request), panoptic)


def redaction_predictor(request: Request, with_masks: bool) -> Predictor:
    """Unless told otherwise: people or, for a model that does not know them, all classes but background."""
    if not request.labels:
        known = classes_of(find_checkpoint(request.model)).values()
        people = [label for label in known if label.casefold() == "person"]
        request = replace(
            request, labels=people or [label for label in known if label.casefold() != "background"]
        )
    found = _native(request, "detect", "instances", "segment")
    if isinstance(found, Detector):
        return ThoroughFinder(found, BoxMasks(request.mask_model) if with_masks else None)
    return found


def predictor_for(model: str, threshold: float | None = None, masks: bool = False) -> Predictor:
    """Whatever `model` was made to predict; a detector's boxes also get masks if `masks`."""
    request = Request(model, threshold)
    found = _native(request, "detect", "classify", "action", "segment", "instances")
    return instance_predictor(request) if masks and isinstance(found, Detector) else found


def _native(request: Request, *tasks: str) -> Predictor:
    """The model's own predictor, if it was made for one of `tasks`."""
    checkpoint = find_checkpoint(request.model)
    checkpoint.require_task(*tasks)
    if checkpoint.spec is None:
        return Detector(request)
    trained: Predictor = pkgutil.resolve_name(_TRAINED[checkpoint.spec.architecture])(
        checkpoint.spec, request
    )
    return trained
