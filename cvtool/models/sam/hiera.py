"""One block of Hiera. Channels stay last, and queries, keys and values are never one tensor to be split."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from transformers.models.sam2.modeling_sam2 import window_partition, window_unpartition


class Block(nn.Module):
    def __init__(self, theirs: Any) -> None:
        super().__init__()
        attention = theirs.attn
        self.heads, self.window = attention.num_attention_heads, theirs.window_size
        self.halves = bool(theirs.query_stride)
        self.widen = getattr(theirs, "proj", None)
        self.query, self.key, self.value = map(
            linear_of, attention.qkv.weight.chunk(3), attention.qkv.bias.chunk(3)
        )
        self.attention_norm, self.mix = theirs.layer_norm1, attention.proj
        self.mlp_norm, self.mlp = theirs.layer_norm2, theirs.mlp

    def forward(self, grid: Tensor) -> Tensor:
        """(B, H, W, C) to the same; the first block of a stage halves H and W, and doubles C."""
        normed = self.attention_norm(grid)
        if self.widen:
            grid = self._pooled(on_grid(self.widen, normed))
        if self.window:
            windows, (height, width) = window_partition(normed, self.window)
            step = 1 + self.halves
            attended = window_unpartition(
                self._attend(windows), self.window // step, (height // step, width // step), grid.shape[1:3]
            )
        else:
            attended = self._attend(normed)
        tokens = grid.flatten(1, 2) + self.mix(attended.flatten(1, 2))
        return (tokens + self.mlp(self.mlp_norm(tokens))).view(grid.shape)

    def _attend(self, windows: Tensor) -> Tensor:
        tokens = windows.flatten(1, 2)
        queries = self._pooled(self.query(tokens).unflatten(1, windows.shape[1:3]))
        by_head = (
            each.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (queries.flatten(1, 2), self.key(tokens), self.value(tokens))
        )
        return functional.scaled_dot_product_attention(*by_head).transpose(1, 2).reshape(queries.shape)

    def _pooled(self, grid: Tensor) -> Tensor:
        if not self.halves:
            return grid
        # Several times faster in OpenVINO than `amax` or a pooling layer.
        rows = Tensor.maximum(*grid.reshape(-1, 2 * grid.shape[2] * grid.shape[3]).chunk(2, 1))
        cells = Tensor.maximum(*rows.view(-1, 2 * grid.shape[3]).chunk(2, 1))
        return cells.view(grid.shape[0], grid.shape[1] // 2, grid.shape[2] // 2, -1)


def on_grid(layer: nn.Linear, grid: Tensor) -> Tensor:
    """Given (B, H, W, C) as it is, OpenVINO would take H for the channels, and reorder it twice."""
    return layer(grid.flatten(1, 2)).unflatten(1, grid.shape[1:3])


def linear_of(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
