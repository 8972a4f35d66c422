"""Classifiers and segmenters of transformers as stages, from prepared pixels to scores and masks."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.adapter.preparation import PADDING, Preparation
from cvtool.models.classifier import suffers_from_bf16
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


def classifier_stages(model: Any, preparation: Preparation) -> list[Stage]:
    """To (B, classes) scores."""
    config = model.config
    whole = Whole(model, preparation, lambda outputs: (outputs.logits,))
    whole.prefers_fp32 = suffers_from_bf16(model)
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
