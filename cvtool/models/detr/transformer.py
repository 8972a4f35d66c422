"""DETR's encoder and decoder. Positions are added to queries and keys in every layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.positions import SinePositions
from cvtool.models.layers import attention_weights


class Attention(nn.Module):
    """Multi-head attention with its residual connection and norm."""

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.head_shape = (config.heads, config.width // config.heads)
        self.q_proj = nn.Linear(config.width, config.width)
        self.k_proj = nn.Linear(config.width, config.width)
        self.v_proj = nn.Linear(config.width, config.width)
        self.out_proj = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(
        self, tokens: Tensor, queries: Tensor, keys: Tensor, values: Tensor, is_real: Tensor | None = None
    ) -> Tensor:
        values = self._split_heads(self.v_proj(values))
        queries, keys = self.projected(queries, keys)
        if values.requires_grad and values.is_cpu:  # the fused kernel's backward pass takes twice as long
            attended = attention_weights(queries, keys, is_real) @ values
        else:
            attended = functional.scaled_dot_product_attention(queries, keys, values, is_real)
        return self.norm(tokens + self.out_proj(attended.transpose(1, 2).flatten(2)))

    def projected(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each (B, heads, tokens, width of a head)."""
        return self._split_heads(self.q_proj(queries)), self._split_heads(self.k_proj(keys))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, self.head_shape).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.width, config.feed_forward_width)
        self.fc2 = nn.Linear(config.feed_forward_width, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.fc2(self.fc1(tokens).relu()))


class EncoderLayer(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, tokens: Tensor, positions: Tensor, is_real: Tensor | None) -> Tensor:
        placed = tokens + positions
        return self.feed_forward(self.self_attention(tokens, placed, placed, tokens, is_real))


class DecoderLayer(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self, objects: Tensor, queries: Tensor, keys: Tensor, memory: Tensor, is_real: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The new objects, and what they asked the picture with."""
        placed = objects + queries
        objects = self.self_attention(objects, placed, placed, objects)
        asking = objects + queries
        return self.feed_forward(self.cross_attention(objects, asking, keys, memory, is_real)), asking


class Decoding(NamedTuple):
    objects: list[Tensor]
    """(B, Q, width) after each decoder layer."""
    tokens: Tensor
    """(B, H·W, width), as the encoder got them."""
    memory: Tensor
    """The same, as it left them."""
    last_look: tuple[Tensor, Tensor]
    """The queries and keys of the last cross-attention."""


class Transformer(nn.Module):
    def __init__(self, config: DetrConfig, channels: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, config.width)
        self.positions = SinePositions(config.width)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.queries = nn.Parameter(torch.randn(config.queries, config.width))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor) -> Decoding:
        """For (B, channels, H, W) features."""
        return self._decode(self._tokens_of(features), self.positions(features), None)

    def of_padded(self, features: Tensor, is_real: Tensor) -> Decoding:
        """For (B, channels, H, W) features, of which the top left corner that is true in (B, H, W) counts."""
        tokens, positions = self._tokens_of(features), self.positions.of_padded(is_real)
        return self._decode(tokens, positions, is_real.flatten(1)[:, None, None])

    def of_mixed_sizes(self, maps: Sequence[Tensor], shifts: Sequence[Sequence[int]]) -> Decoding:
        """For (channels, H, W) maps, whose tokens are padded, which changes no result.

        Each is first moved right and down by its shift, in cells. What leaves the frame is dropped.
        """
        features, places = [], []
        for each, (right, down) in zip(maps, shifts, strict=True):
            frame = self.positions(each[None])[0].unflatten(0, each.shape[1:])
            features.append(each.permute(1, 2, 0)[_staying(down), _staying(right)].flatten(0, 1))
            places.append(frame[_staying(-down), _staying(-right)].flatten(0, 1))
        tokens = self.projection(pad_sequence(features, batch_first=True))
        positions = pad_sequence(places, batch_first=True)
        counts = torch.tensor([len(each) for each in features])
        is_real = torch.arange(tokens.shape[1]) < counts.view(-1, 1, 1, 1)
        return self._decode(tokens, positions, None if is_real.all() else is_real.to(tokens.device))

    def looks(self, queries: Tensor, keys: Tensor) -> Tensor:
        """From a `last_look` whose keys are (B, H, W, width): (B, Q, H, W) shares of attention."""
        last = self.decoder[-1]
        assert isinstance(last, DecoderLayer)
        weights = attention_weights(*last.cross_attention.projected(queries, keys.flatten(1, 2)))
        return weights.mean(1).unflatten(2, keys.shape[1:3])

    def _tokens_of(self, features: Tensor) -> Tensor:
        """Projected as a map, which leaves an eighth as much to transpose."""
        weight, bias = self.projection.weight[..., None, None], self.projection.bias
        return functional.conv2d(features, weight, bias).flatten(2).transpose(1, 2)

    def _decode(self, tokens: Tensor, positions: Tensor, is_real: Tensor | None) -> Decoding:
        memory, positions = tokens, positions.to(tokens.dtype)
        for layer in self.encoder:
            memory = layer(memory, positions, is_real)
        keys = memory + positions
        queries = self.queries.expand(tokens.shape[0], -1, -1)
        objects, outputs = torch.zeros_like(queries), []
        for layer in self.decoder:
            objects, asking = layer(objects, queries, keys, memory, is_real)
            outputs.append(self.norm(objects))
        return Decoding(outputs, tokens, memory, (asking, keys))


def _staying(shift: int) -> slice:
    return slice(-shift, None) if shift <= 0 else slice(-shift)
