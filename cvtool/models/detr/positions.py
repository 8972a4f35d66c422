"""Sine position encodings for a feature map."""

import math

import torch
from torch import Tensor, nn


class SinePositions(nn.Module):
    """Half of the channels encode the row and half the column, each scaled to (0, 2π]."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        pairs = width // 4
        self.register_buffer("frequencies", 10000 ** (-torch.arange(pairs) / pairs), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, H, W) features to (1, H·W, width) encodings."""
        height, width = features.shape[2:]
        rows = self._encode(height)[:, None].expand(-1, width, -1)
        columns = self._encode(width)[None].expand(height, -1, -1)
        return torch.cat([rows, columns], -1).flatten(0, 1)[None]

    def of_padded(self, is_real: Tensor) -> Tensor:
        """(B, H·W, width), for maps that fill only the top left corner that is true in (B, H, W)."""
        rows = self._encode(is_real.shape[1], is_real[:, :, :1].sum(1))[:, :, None]
        columns = self._encode(is_real.shape[2], is_real[:, :1].sum(2))[:, None]
        return torch.cat(torch.broadcast_tensors(rows, columns), -1).flatten(1, 2)

    def _encode(self, length: int, real_lengths: Tensor | None = None) -> Tensor:
        steps = torch.arange(1, length + 1, device=self.frequencies.device).float()
        turns = steps * (2 * math.pi) / (steps[-1:] if real_lengths is None else real_lengths)
        angles = turns.unsqueeze(-1) * self.frequencies
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)
