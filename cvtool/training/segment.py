"""Training U-Net or DeepLabv3+ to give every pixel a class."""

from collections.abc import Sequence

import numpy as np
import torch
from msgspec import structs
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cvtool.masks import paint_ids
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.predict.semantic import SemanticSegmenter
from cvtool.records import Record
from cvtool.training.data import Data, Tensors
from cvtool.training.dense import VOID, DenseTask
from cvtool.training.task import Probe
from cvtool.training.true_masks import masked, require_masks, working_size


class Segment(DenseTask):
    headline = "miou"
    predictor = SemanticSegmenter

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        require_masks(data)
        # Around outlined objects there is background. In class masks, what has no class is void.
        background = any(record.objects for record in data.train) or len(data.classes) == 1
        return structs.replace(start, background=background, size=size or working_size(data))

    def paint(self, record: Record) -> list[NDArray[np.integer]]:
        assert record.width and record.height
        classes = np.full((record.height, record.width), 0 if self.spec.background else VOID, np.int16)
        found = masked(record)
        paint_ids(
            [mask for _, mask in found], [self.spec.outputs.index(each.label) for each, _ in found], classes
        )
        return [classes]

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        """With the class of one pixel of each 2×2 block, picked anew each time: a quarter of the work."""
        pixels, classes = super().batch(images, probe)
        top, left = torch.randint(2, (2,)).tolist()
        return pixels, classes[:, top::2, left::2].contiguous()

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        logits, classes = model(batch[0])[0].float(), batch[1]
        if logits.shape[2:] != classes.shape[1:]:
            logits = functional.interpolate(logits, classes.shape[1:], mode="bilinear")
        return self.class_loss(logits, classes)
