"""Picks the predictor for a job and a model. A new kind of model is one more case here."""

from collections.abc import Sequence
from dataclasses import dataclass

from cvtool.predict.catalogue import DEFAULT_MASK_MODEL
from cvtool.predict.detector import Detector
from cvtool.predict.instances import PromptedInstances
from cvtool.predict.object_segments import ObjectSegments
from cvtool.predict.predictor import Predictor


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
