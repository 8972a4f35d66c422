"""The transformer layer, and VideoMAE's fixed positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.layers import attention_weights

# Plain attention keeps a weight for every pair of tokens.
_MOST_PLAIN_TOKENS = 2048


def sinusoids(count: int, width: int) -> Tensor:
    """(count, width). Time, row and column share one axis."""
    rates = 10_000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(count)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1).float()


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """All are (B, heads, tokens, width). In bf16 on a CPU, torch's fused kernel takes over twice as long."""
    if queries.is_cpu and queries.dtype == torch.bfloat16 and keys.shape[2] <= _MOST_PLAIN_TOKENS:
        return attention_weights(queries, keys) @ values
    return functional.scaled_dot_product_attention(queries, keys, values)


class Block(nn.Module):
    scales: Tensor | None

    def __init__(self, width: int, heads: int, hidden: int, eps: float, scaled: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps)
        # The keys' third of the bias shifts all of a query's scores alike, and so changes nothing.
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, eps)
        self.expand = nn.Linear(width, hidden)
        self.reduce = nn.Linear(hidden, width)
        # Kept apart from the weights that they scale, so that one learning rate suits all of those.
        self.register_buffer("scales", torch.ones(2, width) if scaled else None)

    def forward(self, tokens: Tensor, wanted: slice | None = None) -> Tensor:
        """(B, N, width) to the same or, to spare the last layer work, to the `wanted` tokens alone."""
        projected = self.qkv(self.attention_norm(tokens)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        if wanted:
            tokens, queries = tokens[:, wanted], queries[:, :, wanted]
        attended = attend(queries, keys, values)
        tokens = self._added(tokens, self.mix(attended.transpose(1, 2).flatten(2)), 0)
        return self._added(tokens, self.reduce(functional.gelu(self.expand(self.mlp_norm(tokens)))), 1)

    def _added(self, tokens: Tensor, change: Tensor, branch: int) -> Tensor:
        return tokens + (change if self.scales is None else change * self.scales[branch])
