"""The encoder with a decoder that fills in hidden tokens, or with a linear head."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cvtool.models.classifier import Probabilities
from cvtool.models.kernels.reconstruction import reconstruction_loss
from cvtool.models.stages import Stage, Trainable
from cvtool.models.video.blocks import Block, sinusoids
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.encoder import VideoEncoder
from cvtool.models.video.patches import as_clips, as_patches, by_channel, patch_statistics, picked


class Decoder(nn.Module):
    positions: Tensor

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        width = config.decoder_width
        self.narrow = nn.Linear(config.width, width, bias=False)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.register_buffer("positions", sinusoids(math.prod(config.grid), width), persistent=False)
        self.blocks = nn.ModuleList(
            Block(width, config.decoder_heads, config.decoder_hidden, config.eps)
            for _ in range(config.decoder_depth)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, encoded: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        """(B, visible, encoder width) to (B, hidden, width)."""
        known = self.narrow(encoded) + self.positions[visible]
        tokens = torch.cat([known, self.mask_token + self.positions[hidden]], 1)
        for block in self.blocks:
            tokens = block(tokens, slice(visible.shape[1], None) if block is self.blocks[-1] else None)
        return self.norm(tokens)


class ClipEncoder(Trainable):
    encoder: VideoEncoder

    def __init__(self, config: VideoConfig, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.config = config
        self.encoder = VideoEncoder(config, mean, std, classifies=False)

    def stages(self) -> list[Stage]:
        return [self.encoder]


class MaskedAutoencoder(ClipEncoder):
    """`visible` and `hidden` are (B, count) indices that share out each clip's tokens."""

    def __init__(self, config: VideoConfig, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(config, mean, std)
        self.decoder = Decoder(config)
        self.head = nn.Linear(config.decoder_width, config.token_values)
        _initialise(self)

    def forward(self, clips: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        """(B, T, S, S, 3) uint8 RGB to the hidden tokens' (B, count, values)."""
        return self.head(self.decoder(self.encoder.visible_tokens(clips, visible), visible, hidden))

    def loss(self, clips: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        config, predicted = self.config, self(clips, visible, hidden)
        return reconstruction_loss(
            predicted, clips, hidden, config.tubelet, config.patch, config.normalises_targets
        )

    def reconstruct(self, clips: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        """`clips` with predictions for the hidden tokens. Normalised ones get the true mean and spread."""
        config = self.config
        patches = as_patches(clips, config.tubelet, config.patch)
        predicted = by_channel(self(clips, visible, hidden).float())
        if config.normalises_targets:
            mean, spread = patch_statistics(by_channel(picked(patches, hidden)) / 255)
            predicted = predicted * spread + mean
        filled = (255 * predicted).round().clamp(0, 255).byte().transpose(2, 3).flatten(2)
        patches = patches.scatter(1, hidden[..., None].expand_as(filled), filled)
        return as_clips(patches, config.tubelet, config.patch, config.size)


class ClipClassifier(Trainable):
    encoder: VideoEncoder

    def __init__(
        self, config: VideoConfig, mean: Sequence[float], std: Sequence[float], classes: int
    ) -> None:
        super().__init__()
        self.encoder = VideoEncoder(config, mean, std, classifies=True)
        self.head = nn.Linear(config.width, classes)
        _initialise(self)

    def forward(self, clips: Tensor) -> tuple[Tensor]:
        """(B, T, S, S, 3) uint8 RGB to (B, classes) logits."""
        return (self.head(*self.encoder(clips)),)

    def stages(self) -> list[Stage]:
        return [self.encoder, Probabilities(self.head)]


def _initialise(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
