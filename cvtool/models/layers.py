"""Small pieces that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Normalize(nn.Module):
    """(B, H, W, 3) uint8 RGB to (B, 3, H, W) floats, by default with ImageNet's statistics."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self, mean: Sequence[float] = (0.485, 0.456, 0.406), std: Sequence[float] = (0.229, 0.224, 0.225)
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1) * 255, persistent=False)
        self.register_buffer("scale", 1 / (torch.tensor(std).view(1, 3, 1, 1) * 255), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) * self.scale


def attention_weights(queries: Tensor, keys: Tensor, is_real: Tensor | None = None) -> Tensor:
    """From two (B, heads, tokens, width) tensors: (B, heads, queries, keys). Keys not `is_real` get none."""
    logits: Tensor = (queries * int(queries.shape[3]) ** -0.5) @ keys.transpose(2, 3)  # traced, it is no int
    return (logits if is_real is None else logits.masked_fill(~is_real, -torch.inf)).softmax(3)


def subsample_before_narrow_shortcuts(model: nn.Module) -> None:
    """Gives the same results, but avoids a fault of oneDNN: on several threads, the gradient of a strided 1×1
    convolution with fewer than 16 input channels is written past the end of its buffer."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels < 16:
            shape = layer.kernel_size, layer.stride, layer.padding
            if shape == ((1, 1), (2, 2), (0, 0)):
                layer.stride = 1, 1
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0][..., ::2, ::2])
