"""Boxes and labels from a model of transformers, and what all of its predictors share."""

import functools
from dataclasses import asdict

import msgspec
import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Recipe, load_network
from cvtool.media.frame import Frame, Pixels, Size
from cvtool.model_spec import ModelSpec
from cvtool.models.adapter.preparation import Preparation
from cvtool.predict.adapter.maps import mask_where_positive
from cvtool.predict.adapter.pictures import view_of
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classifier import ImageClassifier
from cvtool.predict.detector import Detector
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Object

_MASK2FORMER_SIZE = (384, 384)


class Adapted(TrainedPredictor):
    def __init__(self, spec: ModelSpec, request: Request) -> None:
        super().__init__(spec, request)
        self.preparation = preparation_of(spec, request.size)

    def load(self, hardware: Hardware) -> None:
        options = {"gives": self.spec.options["gives"], "preparation": asdict(self.preparation)}
        options |= {"run": self.spec.options.get("run"), **self._stage_options}
        checkpoint = find_checkpoint(self.request.model)
        is_small = options["gives"] in ("boxes", "labels")
        recipe = Recipe("cvtool.models.adapter.network:load_network", checkpoint, options, is_small=is_small)
        self.network = load_network(recipe, hardware)

    @property
    def _stage_options(self) -> dict[str, object]:
        return {}

    @property
    def via(self) -> Size | None:
        """The size that the processor gives the masks of queries before it does anything else with them."""
        if self.spec.encoder == "mask2former":
            return _MASK2FORMER_SIZE
        return self.preparation.canvas if self.spec.encoder.startswith("eomt") else None


def preparation_of(spec: ModelSpec, size: int | None = None) -> Preparation:
    preparation = msgspec.convert(spec.options["preparation"], Preparation)
    return preparation.with_side(size) if size else preparation


class AdaptedClassifier(Adapted, ImageClassifier):
    def _fitted(self, frame: Frame) -> Pixels:
        return view_of(frame, self.preparation).windows[0]


class BoxFinder(Adapted, Detector):
    """The best pairs of a query and a class. Nothing is suppressed."""

    gives_masks = False

    @property
    def slots(self) -> list[int]:
        """Which of the network's outputs stands for each class."""
        return list(range(len(self.classes)) if "run" in self.spec.options else self.classes)

    @property
    def _stage_options(self) -> dict[str, object]:
        return {"masks": self.gives_masks}

    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        view = view_of(frame, self.preparation, shrink)
        boxes, scores, *masks = self.network(view.windows[0])
        queries, places, scores = self._best(scores)
        boxes = (boxes[queries] * np.tile(view.canvas, 2) / np.tile(view.size, 2)).clip(0, 1)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
        objects = self._objects(boxes[inside], scores[inside], places[inside], frame.size)
        if not masks:
            return objects
        drawn = functools.cache(lambda query: mask_where_positive(masks[0][query], view, frame.size))
        for found, query in zip(objects, queries[inside].tolist(), strict=True):
            found.mask = drawn(query)
        return [found for found in objects if found.mask]

    def _best(self, scores: Array) -> tuple[Array, Array, Array]:
        """The wanted among the best of (queries, outputs) scores: query, place in the table, score."""
        flat = scores.ravel()
        most = len(flat) if self.is_thorough else self.spec.options["most_objects"] or len(scores)
        best = np.sort(np.argpartition(-flat, min(most, len(flat)) - 1)[:most])
        best = best[self._sure(flat[best])]
        queries, outputs = divmod(best, scores.shape[1])
        place_of = np.full(scores.shape[1], -1)
        place_of[self.slots] = np.where(self.is_wanted & self.is_thing, np.arange(len(self.classes)), -1)
        kept = place_of[outputs] >= 0
        return queries[kept], place_of[outputs[kept]], flat[best[kept]]
