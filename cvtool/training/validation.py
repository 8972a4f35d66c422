"""Scores the model in training through the very predictor that users will run."""

import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import InlineNetwork
from cvtool.errors import CvtoolError, InputError, reason
from cvtool.formats.datasets.dataset import log
from cvtool.media.frame import Frame
from cvtool.metrics.scoring import Scores, score
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import StagedNetwork, Trainable
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.report import report_page

if TYPE_CHECKING:
    from cvtool.training.state import State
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
    def scores(self, deadline: float | None) -> Scores:
        """Called on all ranks, which share the work and get the same answer."""

    def report_page(self, title: str, state: "State") -> bytes:
        """While the model has the best weights."""


class Validation:
    def __init__(
        self, task: "Task", model: Trainable, spec: ModelSpec, truths: list[Record], hardware: Hardware
    ) -> None:
        self.truths = [task.truth_of(truth) for truth in random.Random(0).sample(truths, len(truths))]
        self._task, self._model, self._spec = task, model, spec
        self._lost: set[str] = set()
        # One label that rounding flips moves an accuracy visibly; among a picture's pixels it averages out.
        hardware = replace(hardware, precision="fp32") if spec.task == "classify" else hardware
        self._networks = {
            name: InlineNetwork(StagedNetwork(stages, ()), hardware)
            for name, stages in model.networks().items()
        }

    @property
    def readable_truths(self) -> list[Record]:
        return [truth for truth in self.truths if truth.file not in self._lost]

    def predictor(self, threshold: float | None = None) -> TrainedPredictor:
        predictor = self._task.predictor(self._spec, Request("training", threshold))
        vars(predictor).update(self._networks)
        return predictor

    def predictions(
        self, truths: Iterable[Record], threshold: float | None = None
    ) -> Iterator[tuple[Record, Record, Frame]]:
        """Each truth with its prediction and its picture. Files that can no longer be read are left out."""
        self._model.eval()
        predictor = self.predictor(threshold)
        for truth in truths:
            try:
                frame = self._task.picture_of(truth)
            except (InputError, OSError) as error:
                if truth.file not in self._lost:
                    self._lost.add(truth.file)
                    log.warning(f"{truth.path}: {reason(error)}; validating without it")
                continue
            predicted = Record.about(truth.file, frame=truth.frame, width=truth.width, height=truth.height)
            predictor.predict(predicted, frame)
            yield truth, predicted, frame

    def scores(self, deadline: float | None) -> Scores:
        """On a random part of the images, if there is no time for all."""
        own, pairs, is_cut = self.truths[ranks.rank() :: ranks.count()], [], False
        for truth, record, _ in self.predictions(own, self._task.scoring_threshold):
            pairs.append((truth, record))
            is_late = deadline and time.monotonic() > deadline
            if is_late and len(pairs) * ranks.count() >= _FEWEST_IMAGES and truth is not own[-1]:
                is_cut = True
                break
        (was_cut,), pairs = ranks.highest(is_cut), ranks.gathered(pairs)
        return ranks.from_first(lambda: self._scored(pairs, bool(was_cut)))

    def report_page(self, title: str, state: "State") -> bytes:
        return report_page(title, state, self._task.headline, self)

    def _scored(self, pairs: list[tuple[Record, Record]], was_cut: bool) -> Scores:
        if not pairs:
            raise CvtoolError(
                "none of the validation files can be read any more; put them back, and add --resume"
            )
        if was_cut:
            log.warning(f"--max-time allowed validation on only {len(pairs):,} of {len(self.truths):,}")
        truths, predicted = map(list, zip(*pairs, strict=True))
        scores = score(predicted, truths, self._spec.classes.values())
        remark = {PARTIAL: len(pairs)} if was_cut else {}
        reported = {name: scores[name] for name in _REPORTED if name in scores}
        if self._task.scoring_threshold == 0 and scores.get("best_f1"):
            reported["threshold"] = _just_below(scores["best_threshold"], predicted)
        return reported | remark


def _just_below(best: float, predicted: list[Record]) -> float:
    """Halfway to the next lower score, so that new images need not be quite as easy as these."""
    scores = (each.score or 0 for record in predicted for each in record.findings)
    return min(_HIGHEST_THRESHOLD, round((best + max((s for s in scores if s < best), default=0)) / 2, 5))
