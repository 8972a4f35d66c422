"""DETR's encoder and decoder. Positions are added to queries and keys in every layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.detr.config import DetrConfig


class Attention(nn.Module):
    """Multi-head attention with its residual connection and norm."""

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.head_shape = (config.heads, config.width // config.heads)
        self.q_proj = nn.Linear(config.width, config.width)
        self.k_proj = nn.Linear(config.width, config.width)
        self.v_proj = nn.Linear(config.width, config.width)
        self.out_proj = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        attended = functional.scaled_dot_product_attention(
            self._split_heads(self.q_proj(queries)),
            self._split_heads(self.k_proj(keys)),
            self._split_heads(self.v_proj(values)),
        )
        update = self.out_proj(attended.transpose(1, 2).flatten(2))
        return self.norm(tokens + self.dropout(update))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, self.head_shape).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.width, config.feed_forward_width)
        self.fc2 = nn.Linear(config.feed_forward_width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(self.fc2(self.fc1(tokens).relu())))


class EncoderLayer(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        placed = tokens + positions
        return self.feed_forward(self.self_attention(tokens, placed, placed, tokens))


class DecoderLayer(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, objects: Tensor, queries: Tensor, keys: Tensor, memory: Tensor) -> Tensor:
        placed = objects + queries
        objects = self.self_attention(objects, placed, placed, objects)
        objects = self.cross_attention(objects, objects + queries, keys, memory)
        return self.feed_forward(objects)


class Transformer(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.queries = nn.Parameter(torch.randn(config.queries, config.width))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """(B, H·W, width) image tokens to (B, queries, width) object embeddings."""
        for layer in self.encoder:
            tokens = layer(tokens, positions)
        keys = tokens + positions
        queries = self.queries.expand(tokens.shape[0], -1, -1)
        objects = torch.zeros_like(queries)
        for layer in self.decoder:
            objects = layer(objects, queries, keys, tokens)
        return self.norm(objects)
