"""DINOv2's image weights as those of a video encoder."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.video.config import VideoConfig

_TIME_STRENGTH = 0.01
_LAYERS = {
    "attention_norm": "norm1",
    "mix": "attention.output.dense",
    "mlp_norm": "norm2",
    "expand": "mlp.fc1",
    "reduce": "mlp.fc2",
}


def inflated(image: Mapping[str, Tensor], config: VideoConfig) -> dict[str, Tensor]:
    """From weights in transformers' layout. A still clip then looks to it much as its picture did."""
    positions = image["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions) - 1)
    kernel = _resized_kernel(image["embeddings.patch_embeddings.projection.weight"], config.patch)
    weights = {
        "embed.weight": kernel.permute(0, 2, 3, 1).flatten(1).repeat(1, config.tubelet) / config.tubelet,
        "embed.bias": image["embeddings.patch_embeddings.projection.bias"],
        "class_token": image["embeddings.cls_token"].flatten() + positions[0],
        "positions": resized_positions(positions[1:], (1, side, side), config.grid) + _times(config),
        "norm.weight": image["layernorm.weight"],
        "norm.bias": image["layernorm.bias"],
    }
    for index in range(config.depth):
        ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
        weights[f"{ours}.scales"] = torch.stack([image[f"{theirs}.layer_scale{n}.lambda1"] for n in (1, 2)])
        for kind in ("weight", "bias"):
            weights |= {
                f"{ours}.{new}.{kind}": image[f"{theirs}.{old}.{kind}"] for new, old in _LAYERS.items()
            }
            weights[f"{ours}.qkv.{kind}"] = torch.cat(
                [image[f"{theirs}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            )
    return {f"encoder.{name}": tensor for name, tensor in weights.items()}


def reweighted(kernel: Tensor, looks: float, motion: float) -> Tensor:
    """A kernel of two frames that sees `looks` times their mean plus `motion` times their change."""
    first, second = kernel.chunk(2, 1)
    change = motion * (first + second)
    return torch.cat([looks * first + change, looks * second - change], 1)


def resized_positions(positions: Tensor, old: tuple[int, int, int], new: tuple[int, int, int]) -> Tensor:
    """(tokens, width) on the grid `old` to the same on `new`."""
    maps = functional.interpolate(positions.unflatten(0, old).permute(0, 3, 1, 2), new[1:], mode="bicubic")
    tracks = functional.interpolate(maps.permute(2, 3, 1, 0).flatten(0, 1), new[0], mode="linear")
    return tracks.permute(2, 0, 1).flatten(0, 1)


def _times(config: VideoConfig) -> Tensor:
    """A faint ramp along an arbitrary direction. Without it, a short run cannot learn what came first."""
    steps, rows, columns = config.grid
    ramp = (2 * torch.arange(steps) - (steps - 1)) / max(1, steps - 1)
    direction = torch.randn(config.width, generator=torch.Generator().manual_seed(0))
    return _TIME_STRENGTH * ramp.repeat_interleave(rows * columns)[:, None] * direction


def _resized_kernel(kernel: Tensor, side: int) -> Tensor:
    """Gives a larger patch the response that `kernel` gives it once it is scaled down."""
    old = kernel.shape[-1]
    shrink = functional.interpolate(torch.eye(side)[None, None], (old, side), mode="bicubic")[0, 0]
    return shrink.T @ kernel @ shrink
