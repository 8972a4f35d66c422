"""The form in which a network is handed to a back end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from cvtool.models.layers import Normalize


class Stage(nn.Module):
    """One step of a network: tensors in, a tuple of tensors out, all with a leading batch axis."""

    needs_fp32 = False
    """bf16 has 8 significant bits: enough for features, but a coordinate would be off by pixels."""

    prefers_fp32 = False
    """Whether reduced precision costs it more than it gains, and so is used only when asked for."""

    free_axes: Mapping[int, Sequence[int]] = {}
    """For each input, by position, the axes whose length changes from call to call."""

    def for_gpu(self) -> "Stage":
        """A stage with the same outputs that suits a GPU better."""
        return self


class CanvasStage(Stage):
    """A first stage for pictures of several sizes at once. It takes them normalised, in the top left corner
    of a (B, H, W, 3) canvas of zeros, and their (B, 2) heights and widths."""

    normalize: Normalize
    grid: int
    """The canvas's sides are multiples of this."""


class StagedNetwork(nn.Module):
    """Stages run in turn, each on the outputs of the one before, so each can have its own precision."""

    trials: Sequence[tuple[Tensor, ...]] = ()
    """For code that is not ours: other inputs, on which a conversion must agree with torch to be used."""

    def __init__(self, stages: Sequence[Stage], example_inputs: tuple[Tensor, ...]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.example_inputs = example_inputs


class Trainable(nn.Module, ABC):
    """A network that the training loop can train."""

    encoder: Any
    """The pretrained part. Its `network` is what --freeze counts the stages of."""
    head: nn.Module
    """The part that depends on the classes."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """The same weights, arranged to predict."""

    def networks(self) -> dict[str, list[Stage]]:
        """All that its predictor runs, by the name of the predictor's attribute."""
        return {"network": self.stages()}
