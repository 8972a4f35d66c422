"""Scores the model in training through the very predictor that users will run."""

import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import TorchNetwork
from cvtool.formats.datasets.dataset import log
from cvtool.media.frame import Frame
from cvtool.metrics.scoring import Scores, score
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import StagedNetwork, Trainable
from cvtool.predict.classifier import WholePicturePredictor
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record
from cvtool.training.data import clip_of, frame_of
from cvtool.training.task import Task

PARTIAL = "validated_images"
"""Among the scores only if they are not of all images."""
_FEWEST_IMAGES = 32
_REPORTED = ("accuracy", "miou", "pixel_accuracy", "pq", "arand", "mask_ap", "box_ap", "per_class")


class Scorer(Protocol):
    def scores(self, deadline: float | None) -> Scores: ...


class Validation:
    def __init__(
        self, task: Task, model: Trainable, spec: ModelSpec, truths: list[Record], hardware: Hardware
    ) -> None:
        self.truths = random.Random(0).sample(truths, len(truths))
        self._model = model
        self._predictor = task.predictor(spec, Request("training"))
        # One label that rounding flips moves an accuracy visibly; among a picture's pixels it averages out.
        hardware = replace(hardware, precision="fp32") if spec.task == "classify" else hardware
        self._predictor.network = TorchNetwork(
            StagedNetwork(model.stages(), ()), replace(hardware, batch_size=1)
        )

    @property
    def predictor(self) -> TrainedPredictor:
        return self._predictor

    def predictions(self, truths: Iterable[Record]) -> Iterator[tuple[Record, Frame]]:
        self._model.eval()
        for truth in truths:
            frame = _seen_by(self._predictor, truth)
            predicted = Record.about(truth.file, frame=truth.frame, width=truth.width, height=truth.height)
            self._predictor.predict(predicted, frame)
            yield predicted, frame

    def scores(self, deadline: float | None) -> Scores:
        """On a random part of the images, if there is no time for all."""
        predicted: list[Record] = []
        for record, _ in self.predictions(self.truths):
            predicted.append(record)
            if (
                deadline
                and time.monotonic() > deadline
                and _FEWEST_IMAGES <= len(predicted) < len(self.truths)
            ):
                log.warning(
                    f"--max-time allowed validation on only {len(predicted):,} of {len(self.truths):,}"
                )
                break
        scores = score(predicted, self.truths[: len(predicted)], self._predictor.classes.values())
        remark = {PARTIAL: len(predicted)} if len(predicted) < len(self.truths) else {}
        return {name: scores[name] for name in _REPORTED if name in scores} | remark


def _seen_by(predictor: TrainedPredictor, truth: Record) -> Frame:
    if isinstance(predictor, WholePicturePredictor) and predictor.spec.clips:
        return clip_of(truth, predictor.viewing)
    return frame_of(truth)
