"""A timm network with a linear head."""

from typing import Any

from torch import Tensor, nn

from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage, Trainable


def suffers_from_bf16(network: nn.Module) -> bool:
    """Convolutional classifiers do: scores move by up to 0.04 in EfficientNet, and by 0.1 in ResNet-50."""
    return any(
        isinstance(layer, nn.BatchNorm2d)
        or (isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 3)
        for layer in network.modules()
    )


class Embedding(Stage):
    def __init__(self, normalize: Normalize, network: nn.Module) -> None:
        super().__init__()
        self.normalize = normalize
        self.network = network
        self.prefers_fp32 = suffers_from_bf16(network)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """(B, S, S, 3) uint8 RGB to (B, width)."""
        return (self.network(self.normalize(pixels)),)


class Probabilities(Stage):
    needs_fp32 = True

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, embedding: Tensor) -> tuple[Tensor]:
        return (self.head(embedding).softmax(1),)


class Classifier(Trainable):
    def __init__(self, normalize: Normalize, network: Any, head: nn.Module) -> None:
        super().__init__()
        self.encoder = Embedding(normalize, network)
        self.head = head

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """(B, S, S, 3) uint8 RGB to (B, classes) logits."""
        return (self.head(*self.encoder(pixels)),)

    def stages(self) -> list[Stage]:
        return [self.encoder, Probabilities(self.head)]
