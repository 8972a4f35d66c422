"""Picks the predictor for a job and a model. A new kind of model is one more line in the table."""

import pkgutil
from dataclasses import replace

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.predict.adapter.predictors import BoxFinder
from cvtool.predict.adapter.queries import SceneParser
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.catalogue import REDACTION_THRESHOLD
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import choose_labels
from cvtool.predict.detector import Detector
from cvtool.predict.detr import AttentiveDetector
from cvtool.predict.detr_masks import DetrInstances, DetrScenes
from cvtool.predict.instances import PromptedInstances
from cvtool.predict.object_segments import ObjectSegments
from cvtool.predict.predictor import Predictor
from cvtool.predict.privacy import ThoroughFinder, usually_hidden
from cvtool.predict.request import Request
from cvtool.predict.specs import spec_of
from cvtool.predict.tiled_objects import TiledObjects

# The predictor of each architecture. By name, so that a run imports only its own.
_TRAINED = {
    "timm": "cvtool.predict.classifier:ImageClassifier",
    "classifier": "cvtool.predict.classifier:ImageClassifier",
    "detr": "cvtool.predict.detr:DetrDetector",
    "yolov3": "cvtool.predict.yolo:YoloDetector",
    "unet": "cvtool.predict.semantic:SemanticSegmenter",
    "deeplabv3plus": "cvtool.predict.semantic:SemanticSegmenter",
    "boundary": "cvtool.predict.boundary:BoundaryInstances",
    "colorrl": "cvtool.predict.colorrl:ColouredInstances",
    "videomae": "cvtool.predict.classifier:ImageClassifier",
}
# For transformers' models, by what their network gives.
_ADAPTED = {
    "boxes": "cvtool.predict.adapter.predictors:BoxFinder",
    "labels": "cvtool.predict.adapter.predictors:AdaptedClassifier",
    "pixels": "cvtool.predict.adapter.semantic:PixelLabeller",
    "queries": "cvtool.predict.adapter.queries:MaskFinder",
}
_FINDS_OBJECTS = ("detect", "instances", "panoptic")


def detector(request: Request) -> Predictor:
    found = _native(request, *_FINDS_OBJECTS)
    return TiledObjects(found, request.tile) if request.tile else found


def attentive_detector(request: Request) -> AttentiveDetector:
    return AttentiveDetector(_spec(request, *_FINDS_OBJECTS), request)


def classifier(request: Request) -> Predictor:
    return _native(request, "classify", "action")


def embedder(request: Request) -> Predictor:
    from cvtool.predict.embedding import Embedder

    checkpoint = find_checkpoint(request.model)
    spec = checkpoint.spec
    if spec and (spec.architecture, spec.encoder) == ("transformers", "dinov2"):  # a classifier's encoder
        spec = checkpoint.encoder_spec()
    if spec is None and checkpoint.task in _FINDS_OBJECTS:
        spec = spec_of(checkpoint)
    if spec is None or spec.architecture == "transformers":
        raise UsageError(
            f"embed cannot take the encoder out of {checkpoint.name}; give -m DINOv2, a timm or video model, "
            "DETR, YOLOv3, or a run that started from one of them"
        )
    return Embedder(spec, request)


def instance_predictor(request: Request) -> Predictor:
    if request.tile:
        return _tiled_instances(instance_predictor(replace(request, tile=None)), request.tile)
    found = detector(request)
    if not isinstance(found, Detector):
        return found
    if found.spec.task == "detect":
        return PromptedInstances(found, request.mask_model)
    if isinstance(found, BoxFinder):
        found.gives_masks = True
        return found
    return DetrInstances(found.spec, request)


def _tiled_instances(plain: Predictor, side: int) -> Predictor:
    if isinstance(plain, PromptedInstances):
        return TiledObjects(plain.boxes, side, plain.masks)
    return TiledObjects(plain, side)


def segmenter(request: Request, panoptic: bool = False) -> Predictor:
    task = find_checkpoint(request.model).task
    if task == "panoptic":
        spec = _spec(request, task)
        scenes = (
            SceneParser(spec, request) if spec.architecture == "transformers" else DetrScenes(spec, request)
        )
        scenes.panoptic = panoptic
        return scenes
    if task == "segment" and not panoptic:
        return _native(request, "segment")
    return ObjectSegments(instance_predictor(request), panoptic)


def redaction_predictor(request: Request, with_masks: bool) -> Predictor:
    spec = _spec(request, *_FINDS_OBJECTS, "segment")
    known = spec.classes.values()
    labels = request.labels or usually_hidden(known)
    request = replace(request, labels=labels)
    if choose_labels(labels, known) & spec.stuff_names:
        return segmenter(request)
    if request.threshold is None:
        request = replace(request, threshold=min(REDACTION_THRESHOLD, (spec.threshold or 1) / 2))
    found = _native(request, *_FINDS_OBJECTS, "segment")
    if isinstance(found, Detector):
        return ThoroughFinder(found, BoxMasks(request.mask_model) if with_masks else None)
    return found


def predictor_for(request: Request, masks: bool = False, scenes: bool = True) -> Predictor:
    """Whatever the model was made to predict. A detector's boxes also get masks if `masks`, and a panoptic
    model gives objects unless `scenes`."""
    task = find_checkpoint(request.model).task
    if request.tile and (task not in _FINDS_OBJECTS or (task == "panoptic" and scenes)):
        raise UsageError(f"--tile is for objects; leave it out for what {request.model} gives here")
    if task == "panoptic" and scenes:  # segments compete for pixels, so they cannot be cut afterwards
        return segmenter(replace(request, threshold=None), panoptic=True)
    if task == "instances" or (masks and task in _FINDS_OBJECTS):
        return instance_predictor(request)
    return detector(request) if task in _FINDS_OBJECTS else _native(request, "classify", "action", "segment")


def _native(request: Request, *tasks: str) -> Predictor:
    """The model's own predictor, if it was made for one of `tasks`."""
    spec = _spec(request, *tasks)
    name = _TRAINED.get(spec.architecture) or _ADAPTED[spec.options["gives"]]
    trained: Predictor = pkgutil.resolve_name(name)(spec, request)
    return trained


def _spec(request: Request, *tasks: str) -> ModelSpec:
    checkpoint = find_checkpoint(request.model)
    checkpoint.require_task(*tasks)
    spec = spec_of(checkpoint, request.names)
    if request.iou is not None and spec.architecture != "yolov3":
        raise UsageError(f"--iou is for YOLOv3; {request.model} suppresses no boxes")
    return spec
