"""Any model of transformers as stages, from prepared pixels to scores, boxes and masks."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from cvtool.models.adapter.preparation import PADDING, Preparation
from cvtool.models.boxes import corners
from cvtool.models.classifier import has_depthwise_layers
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage


class Input(nn.Module):
    """(B, H, W, 3) RGB from 0 to 255, to the arguments of a model."""

    def __init__(self, preparation: Preparation) -> None:
        super().__init__()
        self.preparation = preparation
        self.normalize = Normalize(preparation.mean, preparation.std)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        values = self.normalize(pixels)
        values = values.flip(1) if self.preparation.is_bgr else values
        if not self.preparation.hides_padding:
            return {"pixel_values": values}
        inside = pixels[..., 0] != PADDING
        return {"pixel_values": values * inside[:, None], "pixel_mask": inside.long()}


class Whole(Stage):
    """Runs a model in one piece. `read` picks what is wanted of its outputs."""

    def __init__(
        self, model: Any, preparation: Preparation, read: Callable[[Any], tuple[Tensor, ...]]
    ) -> None:
        super().__init__()
        self.input, self.model, self.read = Input(preparation), model, read
        self.free_axes = {} if preparation.canvas else {0: (1, 2)}

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.read(self.outputs(pixels))

    def outputs(self, pixels: Tensor, **targets: object) -> Any:
        return self.model(**self.input(pixels), **targets)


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


_SPLIT_DETECTORS = ("d_fine", "rt_detr", "rt_detr_v2", "rf_detr")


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


def classifier_stages(model: Any, preparation: Preparation) -> list[Stage]:
    """To (B, classes) scores."""
    config = model.config
    whole = Whole(model, preparation, lambda outputs: (outputs.logits,))
    whole.prefers_fp32 = has_depthwise_layers(model)
    return [whole, _Scores(config.num_labels == 1 or config.problem_type == "multi_label_classification")]


class _Scores(Stage):
    needs_fp32 = True

    def __init__(self, are_independent: bool) -> None:
        super().__init__()
        self.are_independent = are_independent

    def forward(self, logits: Tensor) -> tuple[Tensor]:
        return (logits.sigmoid() if self.are_independent else logits.softmax(1),)


def query_stages(model: Any, preparation: Preparation) -> list[Stage]:
    """To (B, Q, classes + 1) chances, of which the last is "no object", and (B, Q, h, w) mask logits."""

    def read(outputs: Any) -> tuple[Tensor, Tensor]:
        return outputs.class_queries_logits.float().softmax(2), outputs.masks_queries_logits

    whole = Whole(model, preparation, read)
    # Mask2Former's deformable attention works on coordinates.
    whole.needs_fp32 = model.config.model_type == "mask2former"
    return [whole]


def pixel_stages(model: Any, preparation: Preparation, via: tuple[int, int] | None) -> list[Stage]:
    """To (B, classes, h, w) scores. Masks of queries are combined at the size `via`, if there is one."""
    if model.config.architectures[0].endswith("SemanticSegmentation"):
        return [Whole(model, preparation, lambda outputs: (outputs.logits,))]
    return [*query_stages(model, preparation), _Votes(via, not preparation.canvas)]


class _Votes(Stage):
    needs_fp32 = True

    def __init__(self, via: tuple[int, int] | None, is_free: bool) -> None:
        super().__init__()
        self.via = via
        self.free_axes = {1: (2, 3)} if is_free else {}

    def forward(self, chances: Tensor, masks: Tensor) -> tuple[Tensor]:
        masks = functional.interpolate(masks, self.via[::-1], mode="bilinear") if self.via else masks
        votes = chances[..., :-1].transpose(1, 2) @ masks.sigmoid().flatten(2)
        return (votes.unflatten(2, masks.shape[2:]),)
