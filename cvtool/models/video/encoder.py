"""The encoder: attention over space and time together."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cvtool.models.stages import Stage
from cvtool.models.video.blocks import Block, sinusoids
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.patches import as_patches, picked


class VideoEncoder(Stage):
    mean: Tensor
    scale: Tensor
    positions: Tensor

    def __init__(
        self, config: VideoConfig, mean: Sequence[float], std: Sequence[float], classifies: bool
    ) -> None:
        super().__init__()
        self.config = config
        self._reads_first = config.like_image_model or (classifies and config.norms_tokens)
        width, count, pixels = config.width, math.prod(config.grid), config.token_values // 3
        self.register_buffer("mean", torch.tensor(mean).repeat(pixels) * 255, persistent=False)
        self.register_buffer("scale", 1 / (torch.tensor(std).repeat(pixels) * 255), persistent=False)
        self.embed = nn.Linear(config.token_values, width)
        if config.like_image_model:
            self.class_token = nn.Parameter(torch.zeros(width))
            self.positions = nn.Parameter(torch.zeros(count, width))
        else:
            self.register_buffer("positions", sinusoids(count, width), persistent=False)
        self.blocks = nn.ModuleList(
            Block(width, config.heads, config.hidden, config.eps, config.like_image_model)
            for _ in range(config.depth)
        )
        self.norm: nn.Module = nn.Identity()
        if config.norms_tokens or classifies:
            self.norm = nn.LayerNorm(width, config.eps if config.norms_tokens else 1e-5)

    @property
    def network(self) -> nn.Module:
        return self

    @property
    def feature_info(self) -> list[dict[str, str]]:
        """As timm's networks tell it: where each of the stages that --freeze counts ends."""
        return [{"module": f"blocks.{index}"} for index in range(self.config.depth)]

    def forward(self, clips: Tensor) -> tuple[Tensor]:
        """(B, T, S, S, 3) uint8 RGB to (B, width)."""
        tokens = self._embedded(clips)
        if self._reads_first:
            return (self.norm(self._encoded(tokens, slice(0, 1)))[:, 0],)
        tokens = self._encoded(tokens)
        return (self.norm(tokens).mean(1) if self.config.norms_tokens else self.norm(tokens.mean(1)),)

    def visible_tokens(self, clips: Tensor, visible: Tensor) -> Tensor:
        """(B, K, width), from the tokens `visible` (B, K) alone."""
        return self.norm(self._encoded(self._embedded(clips, visible)))[:, -visible.shape[1] :]

    def _embedded(self, clips: Tensor, visible: Tensor | None = None) -> Tensor:
        patches, positions = as_patches(clips, self.config.tubelet, self.config.patch), self.positions
        if visible is not None:
            patches, positions = picked(patches, visible), nn.functional.embedding(visible, positions)
        tokens = self.embed((patches.float() - self.mean) * self.scale) + positions
        if self.config.like_image_model:
            # Image weights count on one class token to a picture: with fewer, their features fall apart.
            return torch.cat([self.class_token.expand(tokens.shape[0], self.config.grid[0], -1), tokens], 1)
        return tokens

    def _encoded(self, tokens: Tensor, wanted: slice | None = None) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, wanted if block is self.blocks[-1] else None)
        return tokens
