"""Training ColorRL. Every length in it follows from the usual object's diameter."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from msgspec import structs
from torch import Tensor

from cvtool.errors import UsageError
from cvtool.media.frame import Size
from cvtool.model_spec import ModelSpec
from cvtool.models.colorrl.network import ColouringNetwork
from cvtool.models.colorrl.rules import RULES
from cvtool.models.kernels.rewards import Truth
from cvtool.models.stages import Trainable
from cvtool.predict.colorrl import ColouredInstances, scaled
from cvtool.records import Record
from cvtool.training.data import Data, Tensors
from cvtool.training.dense import VOID
from cvtool.training.freezing import Freezing
from cvtool.training.instances import InstanceTask, for_objects, object_areas
from cvtool.training.rings import truth_of
from cvtool.training.settings import Settings
from cvtool.training.task import Probe
from cvtool.training.true_masks import LEAST_THICKNESS, THIN_PERCENTILE, sampled_masks, thickness

_DEFAULTS = {"rule": "exact", "steps": 5}
# In diameters.
_RADII, _CROP = (0.5, 1.0), 6
# In pixels. An object's pixels must see each other to agree, so pictures of larger ones are scaled down.
_SMALLEST_DIAMETER, _SCALED_DIAMETER, _LARGEST_DIAMETER = 6, 32, 48
# Crops are small, so a short epoch would be mostly validation, and a hundred of them too little to learn.
_FEWEST_CROPS = 400


class ColorRL(InstanceTask):
    predictor = ColouredInstances
    examples_wanted = 24_000

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        diameter = spec.options["diameter"]
        self._radii = [share * diameter for share in _RADII]
        self.largest_crop = int(np.clip(round(_CROP * diameter / 32) * 32, 96, self.largest_crop))
        super().__init__(spec, data, threads)
        self.epoch *= math.ceil(_FEWEST_CROPS / len(self.epoch))

    @staticmethod
    def inherit(new: ModelSpec, old: ModelSpec, settings: Settings) -> ModelSpec:
        """With --rule and --steps: as given, or else as in the run that this one starts from."""
        given = {name: value for name in _DEFAULTS if (value := getattr(settings, name))}
        options = _DEFAULTS | old.options | given
        if old.options and options["steps"] != old.options["steps"]:
            raise UsageError(f"{settings.model} takes only --steps {old.options['steps']}")
        return structs.replace(new, options=options)

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        spec = for_objects(start, data, size)
        diameter = 2 * math.sqrt(np.median(object_areas(data, spec.size) or [0]) / math.pi)
        # A factor and not a short side, so that a whole slide is seen as its training crops were.
        scale = 1.0
        if not size and diameter > _LARGEST_DIAMETER:
            thin = float(
                np.percentile(list(map(thickness, sampled_masks(data))) or [diameter], THIN_PERCENTILE)
            )
            scale = round(max(_SCALED_DIAMETER / diameter, LEAST_THICKNESS / max(thin, LEAST_THICKNESS)), 4)
        lengths = {"scale": scale, "diameter": round(max(_SMALLEST_DIAMETER, diameter * scale), 1)}
        return structs.replace(
            spec, options=start.options | lengths, least_area=int(spec.least_area * scale**2)
        )

    def probe(self, model: Trainable) -> Probe:
        """Whatever the pictures show, colouring is unlike all that the encoder has learnt."""
        self.start_head(model)
        return Probe(similarity=0)

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        plan = super().freezing(asked, model, images, probe)
        reason = (
            f"freeze {asked}: {plan.stages} encoder stages are frozen. The network sees objects about "
            f"{self.spec.options['diameter']:.0f} pixels across, so their rings reach "
            f"{' and '.join(f'{radius:.0f}' for radius in self._radii)} pixels"
        )
        return structs.replace(plan, reason=reason)

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        pixels, classes, ids = super().batch(images, probe)
        return pixels, classes, *truth_of(torch.where(classes == VOID, VOID, ids), self._radii)

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        assert isinstance(model, ColouringNetwork)
        pixels, classes, *truth = batch
        loss, class_logits = RULES[self.spec.options["rule"]](model, pixels, Truth(*truth))
        if len(self.spec.classes) > 1:
            loss = loss + self.class_loss(class_logits, torch.where(classes > 0, classes - 1, VOID))
        return loss

    def _seen_size(self, record: Record) -> Size:
        return scaled(super()._seen_size(record), self.spec.options["scale"])
