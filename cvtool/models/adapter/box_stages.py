"""Detectors of transformers as stages. The fastest are cut in two, so that only coordinates need fp32."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from cvtool.models.adapter.preparation import Preparation
from cvtool.models.adapter.stages import Input, Whole
from cvtool.models.boxes import corners
from cvtool.models.stages import Stage

_SPLIT_DETECTORS = ("d_fine", "rt_detr", "rt_detr_v2", "rf_detr")


class Features(Stage):
    """The part of a detector that comes before any coordinate, and so can run in reduced precision."""

    def __init__(self, detector: Any, preparation: Preparation) -> None:
        super().__init__()
        self.input, self.detector = Input(preparation), detector

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        values = self.input(pixels)["pixel_values"]
        maps = self.detector.backbone(values, torch.ones_like(values[:, 0]))
        if self.detector.config.model_type == "rf_detr":
            return (maps[0],)
        projections = zip(self.detector.encoder_input_proj, maps, strict=True)
        return tuple(
            self.detector.encoder([layer(each) for layer, (each, _) in projections]).last_hidden_state
        )


class Queries(Stage):
    """The rest of it: choosing proposals, and refining their boxes."""

    needs_fp32 = True

    def __init__(
        self, model: Any, preparation: Preparation, read: Callable[[Any], tuple[Tensor, ...]]
    ) -> None:
        super().__init__()
        self.preparation, self.read = preparation, read
        self.model = _without_backbone(model) if model.config.model_type == "rf_detr" else model

    def forward(self, *maps: Tensor) -> tuple[Tensor, ...]:
        return self.read(self.outputs(*maps))

    def outputs(self, *maps: Tensor, **targets: object) -> Any:
        if self.model.config.model_type != "rf_detr":
            encoded = BaseModelOutput(last_hidden_state=maps)  # type: ignore[arg-type]
            return self.model(None, inputs_embeds=maps[0], encoder_outputs=encoded, **targets)
        assert self.preparation.canvas
        shape_only = maps[0].new_zeros(()).expand(len(maps[0]), 3, *self.preparation.canvas[::-1])
        return self.model(shape_only, pixel_mask=maps[0], **targets)


class _GivenFeatures(nn.Module):
    """Stands in for RF-DETR's backbone. The model has no argument for features, so they come as the mask."""

    def forward(self, pixel_values: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return features, torch.ones_like(features[:, 0], dtype=torch.bool)


def _without_backbone(model: Any) -> Any:
    """A view of `model` that shares all of its other modules."""
    view = copy.copy(model)
    has_it = "backbone" in model._modules
    changed = {"backbone": _GivenFeatures()} if has_it else {"model": _without_backbone(model.model)}
    view._modules = model._modules | changed
    return view


def detector_stages(model: Any, preparation: Preparation, masks: bool = False) -> list[Stage]:
    """To (B, Q, 4) xyxy boxes in 0..1, (B, Q, classes) scores and, if asked, (B, Q, h, w) mask logits."""

    def read(outputs: Any) -> tuple[Tensor, ...]:
        if outputs.logits.shape[2] == model.config.num_labels:
            scores = outputs.logits.sigmoid()
        else:  # the last is "no object", and a query names one class only
            chances = outputs.logits.softmax(2)[..., :-1]
            scores = chances * (chances == chances.amax(2, keepdim=True))
        return corners(outputs.pred_boxes), scores, *([outputs.pred_masks] if masks else [])

    family = model.config.model_type
    needs_mask = preparation.hides_padding and family == "rf_detr"
    if family in _SPLIT_DETECTORS and preparation.canvas and not needs_mask:
        detector = model.model
        return [
            Features(getattr(detector, "model", detector), preparation),
            Queries(model, preparation, read),
        ]
    whole = Whole(model, preparation, read)
    whole.needs_fp32 = True
    return [whole]


def grid_of(config: Any) -> int:
    """The input's sides must be multiples of this. What is left over is cut off, which moves all boxes."""
    if config.model_type == "rf_detr":
        return int(config.backbone_config.patch_size * config.backbone_config.num_windows)
    return int(max(config.feat_strides)) if config.model_type in _SPLIT_DETECTORS else 1
