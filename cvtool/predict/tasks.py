"""Picks the predictor for a job and a model. A new kind of model is one more case here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.catalogue import DEFAULT_MASK_MODEL
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import classes_of
from cvtool.predict.detector import Detector
from cvtool.predict.instances import PromptedInstances
from cvtool.predict.object_segments import ObjectSegments
from cvtool.predict.predictor import Predictor
from cvtool.predict.privacy import ThoroughFinder


@dataclass(frozen=True)
class Request:
    model: str
    threshold: float | None = None
    labels: Sequence[str] = ()
    """The classes to report; all, if empty."""
    size: int | None = None
    mask_model: str = DEFAULT_MASK_MODEL


def detector(request: Request) -> Detector:
    return Detector(request.model, request.threshold, request.labels, request.size)


def instance_predictor(request: Request) -> Predictor:
    return PromptedInstances(detector(request), request.mask_model)


def segmenter(request: Request, panoptic: bool = False) -> Predictor:
    return ObjectSegments(instance_predictor(request), panoptic)


def predictor_for(model: str, threshold: float | None = None, masks: bool = False) -> Predictor:
    """Whatever `model` was made to predict; a detector's boxes also get masks if `masks`."""
    request = Request(model, threshold)
    return instance_predictor(request) if masks else detector(request)


def redaction_predictor(request: Request, with_masks: bool) -> Predictor:
    """Unless told otherwise: people or, for a model that does not know them, all of its classes."""
    if not request.labels:
        known = classes_of(find_checkpoint(request.model)).values()
        request = replace(request, labels=[label for label in known if label.casefold() == "person"])
    return ThoroughFinder(detector(request), BoxMasks(request.mask_model) if with_masks else None)
