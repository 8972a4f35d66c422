"""Training YOLOv3."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs
from scipy.cluster.vq import kmeans2
from torch import Tensor

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.yolo.loss import yolo_loss
from cvtool.models.yolo.network import ANCHORS_PER_CELL, STRIDES, Yolo
from cvtool.predict.detector import detector_size
from cvtool.predict.yolo import YoloDetector
from cvtool.training.data import Data
from cvtool.training.detector_starts import refitted_yolo
from cvtool.training.freezing import Freezing, choose_freezing, stages_to_freeze, told
from cvtool.training.objects import ObjectTask, size_of, targets_of, with_classes_of, working_side
from cvtool.training.task import Probe

_CLUSTERED_BOXES = 5000
# How much zooming varies a box's size, as the deviation of its logarithm.
_SPREAD = 0.15


class YoloTask(ObjectTask):
    predictor = YoloDetector
    batch_size = 8
    learning_rate = 2e-3
    head_rate = 2
    examples_wanted = 4000
    refitted = staticmethod(refitted_yolo)

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        """A trained YOLO keeps its anchors, which its heads' outputs are relative to."""
        if start.fixed_side and size not in (None, start.fixed_side):
            raise UsageError(f"{start.encoder} takes only --size {start.fixed_side}")
        size = start.fixed_side or size or working_side(data, object_side=24, least=192, usual=416, most=832)
        spec = structs.replace(with_classes_of(start, data), size=size)
        return structs.replace(
            spec, options=start.options or {"anchors": fit_anchors(_box_sizes(data, spec))}
        )

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        usual = choose_freezing("auto", model, images, similarity=0)
        stages, total = stages_to_freeze(asked, model, usual.stages)
        plan = "a detector has much to learn from it" if asked == "auto" else "training is as asked"
        reason = told(asked, images, plan, stages, total)
        return structs.replace(usual, stages=stages, reason=reason)

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        assert isinstance(model, Yolo)
        pixels, labels, boxes = batch
        levels = [level.float() for level in model(pixels)]
        return yolo_loss(levels, model.decode, labels, boxes) / len(pixels)


def fit_anchors(sizes: Sequence[tuple[float, float]]) -> list[list[float]]:
    """Nine typical widths and heights, smallest first: k-means on logarithms, spread as by zooming."""
    rng = np.random.default_rng(0)
    logs = np.log(rng.choice(np.array(sizes).clip(2), _CLUSTERED_BOXES))
    logs += rng.normal(0, _SPREAD, (_CLUSTERED_BOXES, 1))
    centres, _ = kmeans2(logs, len(STRIDES) * ANCHORS_PER_CELL, iter=30, minit="++", seed=rng)
    anchors: list[list[float]] = np.exp(centres[centres.sum(1).argsort()]).round(1).tolist()
    return anchors


def _box_sizes(data: Data, spec: ModelSpec) -> list[tuple[float, float]]:
    sizes = []
    for record in data.train:
        across, down = np.divide(detector_size(size_of(record), spec), size_of(record))
        boxes = (each.box for each in targets_of(record, "detect"))
        sizes += [((right - left) * across, (bottom - top) * down) for left, top, right, bottom in boxes]
    return sizes
