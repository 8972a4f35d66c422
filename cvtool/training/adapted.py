"""Training a detector of transformers, such as D-FINE or RF-DETR, with its own loss."""

from dataclasses import asdict

from msgspec import structs
from torch import Tensor, nn

from cvtool.media.frame import Size
from cvtool.model_spec import ModelSpec
from cvtool.models import parts
from cvtool.models.boxes import ABSENT
from cvtool.models.stages import Trainable
from cvtool.predict.adapter.predictors import BoxFinder, preparation_of
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.adapted_start import refitted_adapted
from cvtool.training.data import Data, Tensors
from cvtool.training.freezing import Freezing, stages_to_freeze, told
from cvtool.training.objects import QueryTask, queries_needed, size_of, with_classes_of
from cvtool.training.task import Probe

# Shares of the learning rate.
_BACKBONE_RATE, _CLASS_RATE = 0.1, 10
# How their losses differ from the usual sum over one process's objects.
_AVERAGE_OVER_QUERIES = ("detr", "table-transformer", "yolos")
_COUNT_OVER_RANKS = ("lw_detr", "rf_detr")


class AdaptedTask(QueryTask):
    predictor = BoxFinder
    refitted = staticmethod(refitted_adapted)

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        """`refitted` adds the network's own configuration."""
        preparation = preparation_of(start, size).stretched()
        options = {"preparation": asdict(preparation), "least_queries": queries_needed(data, "detect")}
        options = start.options | options | {"most_objects": None}
        return structs.replace(with_classes_of(start, data), options=options, size=preparation.side)

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        stages, total = stages_to_freeze(asked, model, 0)
        plan = "the backbone stays as it is" if stages else "the backbone learns at a tenth of the rate"
        return Freezing(stages, _BACKBONE_RATE, True, told(asked, images, plan, stages, total))

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        """A pass holds an image or two: too few for statistics."""
        super().prepare(model, freezing)
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        if ".backbone." in parameter:
            return freezing.encoder_rate
        return _CLASS_RATE if "class" in parameter or "score_head" in parameter else 1

    def on_device(self, batch: Tensors) -> Tensors:
        return *super().on_device(batch), parts.mean_in_each_row((batch[1] != ABSENT).sum(1).float())

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        """transformers divides by the objects that it sees, where these rows' share of all is wanted."""
        pixels, labels, boxes, mean_objects = batch
        loss: Tensor = model(pixels, labels, boxes)
        config = self.spec.options["run"]["config"]
        if config["model_type"] in _AVERAGE_OVER_QUERIES:
            return loss
        seen, share = (labels != ABSENT).sum().float(), mean_objects.sum()
        if config["model_type"] in _COUNT_OVER_RANKS:
            seen = ranks.summed(seen) / ranks.count()
        divisor = seen.clamp(min=1 / config.get("group_detr", 1))
        return loss * (divisor / share).where(share > 0, 1)

    def _seen_size(self, record: Record) -> Size:
        return preparation_of(self.spec).resized(size_of(record))
