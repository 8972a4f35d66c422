"""A detector of transformers that the training loop can train, with the loss that it comes with."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from cvtool.models.adapter.box_stages import detector_stages
from cvtool.models.adapter.loading import untrained_model
from cvtool.models.adapter.preparation import Preparation
from cvtool.models.boxes import ABSENT
from cvtool.models.stages import Stage, Trainable


class AdaptedDetector(Trainable):
    def __init__(
        self, preparation: Mapping[str, Any], config: Mapping[str, Any], tied: Mapping[str, str]
    ) -> None:
        """`tied` is `ties_of` the checkpoint, whose layers may differ where a new model's are one."""
        super().__init__()
        self.model = untrained_model(config)
        for name in ties_of(self.model):
            self._set(name, nn.Parameter(self.model.get_parameter(name).detach().clone()))
        for name, source in tied.items():
            self._set(name, self.model.get_parameter(source))
        self.register_state_dict_post_hook(_copy_tied)  # type: ignore[no-untyped-call]
        # Kept out of the tree of modules, where they would repeat every weight.
        self._stages = detector_stages(self.model, Preparation(**preparation))
        self.input = self._stages[0].input
        encoder = nn.Module()
        encoder.network = _backbone_of(self.model)
        vars(self)["encoder"] = encoder

    def stages(self) -> list[Stage]:
        return self._stages

    def train(self, mode: bool = True) -> "AdaptedDetector":
        for stage in self._stages:
            stage.train(mode)
        return super().train(mode)

    def forward(self, pixels: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
        """The loss, from (B, M) labels and (B, M, 4) cxcywh boxes in pixels."""
        *early, last = self.stages()
        boxes = boxes / boxes.new_tensor(pixels.shape[2:0:-1]).repeat(2)
        targets = [
            {"class_labels": each[each != ABSENT], "boxes": places[each != ABSENT]}
            for each, places in zip(labels, boxes, strict=True)
        ]
        inputs = [each.float() for each in early[0](pixels)] if early else [pixels]
        with torch.autocast(pixels.device.type, enabled=False):
            return last.outputs(*inputs, labels=targets).loss  # type: ignore[operator]

    def _set(self, name: str, parameter: nn.Parameter) -> None:
        owner, _, attribute = name.rpartition(".")
        setattr(self.model.get_submodule(owner), attribute, parameter)


def ties_of(model: nn.Module) -> dict[str, str]:
    """For each further name of a parameter, its first."""
    first: dict[Tensor, str] = {}
    named = model.named_parameters(remove_duplicate=False)
    return {name: first[each] for name, each in named if first.setdefault(each, name) != name}


def _copy_tied(detector: nn.Module, state: dict[str, Tensor], prefix: str, metadata: object) -> None:
    """safetensors refuses tensors that share memory."""
    for name in ties_of(detector):
        state[prefix + name] = state[prefix + name].clone()


def _backbone_of(model: nn.Module) -> nn.Module:
    """YOLOS has none apart from its whole transformer."""
    named = (each for name, each in model.named_modules() if name.endswith(("backbone", "vit")))
    return nn.Sequential(next(named))
