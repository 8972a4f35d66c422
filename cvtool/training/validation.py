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
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record
from cvtool.training.task import Task

PARTIAL = "validated_images"
"""Among the scores only if they are not of all images."""
_FEWEST_IMAGES = 32
_HIGHEST_THRESHOLD = 0.95
_REPORTED = (
    "accuracy",
    "miou",
    "pixel_accuracy",
    "pq",
    "arand",
    "mask_ap",
    "box_ap",
    "box_ap50",
    "per_class",
)


class Scorer(Protocol):
    def scores(self, deadline: float | None) -> Scores: ...


class Validation:
    def __init__(
        self, task: Task, model: Trainable, spec: ModelSpec, truths: list[Record], hardware: Hardware
    ) -> None:
        self.truths = [task.truth_of(truth) for truth in random.Random(0).sample(truths, len(truths))]
        self._task, self._model, self._spec = task, model, spec
        # One label that rounding flips moves an accuracy visibly; among a picture's pixels it averages out.
        hardware = replace(hardware, precision="fp32") if spec.task == "classify" else hardware
        self._networks = {
            name: TorchNetwork(StagedNetwork(stages, ()), replace(hardware, batch_size=1))
            for name, stages in model.networks().items()
        }

    def predictor(self, threshold: float | None = None) -> TrainedPredictor:
        predictor = self._task.predictor(self._spec, Request("training", threshold))
        vars(predictor).update(self._networks)
        return predictor

    def predictions(
        self, truths: Iterable[Record], threshold: float | None = None
    ) -> Iterator[tuple[Record, Frame]]:
        self._model.eval()
        predictor = self.predictor(threshold)
        for truth in truths:
            frame = self._task.picture_of(truth)
            predicted = Record.about(truth.file, frame=truth.frame, width=truth.width, height=truth.height)
            predictor.predict(predicted, frame)
            yield predicted, frame

    def scores(self, deadline: float | None) -> Scores:
        """On a random part of the images, if there is no time for all."""
        predicted: list[Record] = []
        for record, _ in self.predictions(self.truths, self._task.scoring_threshold):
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
        scores = score(predicted, self.truths[: len(predicted)], self._spec.classes.values())
        remark = {PARTIAL: len(predicted)} if len(predicted) < len(self.truths) else {}
        reported = {name: scores[name] for name in _REPORTED if name in scores}
        if self._task.scoring_threshold == 0 and scores.get("best_f1"):
            reported["threshold"] = _just_below(scores["best_threshold"], predicted)
        return reported | remark


def _just_below(best: float, predicted: list[Record]) -> float:
    """Halfway to the next lower score, so that new images need not be quite as easy as these."""
    scores = (each.score or 0 for record in predicted for each in record.findings)
    return min(_HIGHEST_THRESHOLD, round((best + max((s for s in scores if s < best), default=0)) / 2, 5))
