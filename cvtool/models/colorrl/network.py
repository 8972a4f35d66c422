"""The agents' network. The picture's part runs once; only a small encoder-decoder runs at every step."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.colorrl.waves import CELL, WAVES, Waves
from cvtool.models.dense import DenseNetwork
from cvtool.models.encoders import FeatureMaps
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage

_WIDTHS = (32, 48, 64, 96)
_COARSEST_STRIDE = 16


class Episode(NamedTuple):
    classes: Tensor
    """(B, classes, H, W) logits."""
    logits: Tensor
    """(B, T, H, W): how much each pixel prefers a 1 at each step."""
    bits: Tensor
    """(B, T, H, W) bool: what it chose."""
    values: Tensor | None
    """(B, T, H, W): the critic's guess at the rewards still to come."""


def greedily(logits: Tensor) -> Tensor:
    return logits > 0


def shallow_encoder(name: str, options: Mapping[str, Any], pretrained: Path | None) -> FeatureMaps:
    """Without the stages that see far beyond an object. They hold most of the weights."""
    with torch.device("meta"):
        whole = FeatureMaps(name, options, None, dilated=False)
    stages = zip(whole.network.feature_info.out_indices, whole.strides, strict=True)
    kept = [index for index, stride in stages if stride <= _COARSEST_STRIDE]
    if 2 <= len(kept) < len(whole.strides):  # the decoder needs two
        options = {**options, "out_indices": kept}
    return FeatureMaps(name, options, pretrained, dilated=False)


class ColouringNetwork(DenseNetwork):
    free_axes = {0: (1, 2), 1: (3, 4)}

    def __init__(
        self,
        normalize: Normalize,
        encoder: FeatureMaps,
        decoder: Any,
        outputs: int,
        steps: int,
        diameter: float,
    ) -> None:
        """`outputs` counts the background and the classes. `diameter` is the usual object's, in pixels."""
        super().__init__(normalize, encoder, decoder, outputs, stride=1)
        width, later = _WIDTHS[0], range(steps - 1)
        self.waves = Waves(steps, diameter)
        self.read_picture = nn.Conv2d(decoder.width, width, 1)
        # Together, one layer over all T planes of actions, without the work on those that are still 0.
        self.read_planes = nn.ModuleList(nn.Conv2d(CELL**2, width, 1, bias=False) for _ in later)
        self.read_waves = nn.Conv2d(WAVES, width, 1)
        self.policy = _EncoderDecoder(len(later))
        self.actors = nn.ModuleList(_Actor(width) for _ in later)
        self.critics = nn.ModuleList(nn.Conv2d(width, CELL**2, 1) for _ in range(steps))

    def play(
        self, pixels: Tensor, waves: Tensor, choose: Callable[[Tensor], Tensor], with_critic: bool = False
    ) -> Episode:
        """Takes what `self.waves` gives for (B, H, W, 3) uint8 RGB. `choose` turns logits into actions."""
        features = self.features(pixels)
        outputs = self.logits(features, pixels).float()
        background, classes = outputs[:, :1], outputs[:, 1:]
        # No action precedes step 0, so the picture's part decides it alone: any class, or background.
        logits = [(classes.logsumexp(1, keepdim=True) if classes.shape[1] > 1 else classes) - background]
        bits = [choose(logits[0])]
        state = self.read_picture(features)
        if state.shape[2:] != waves.shape[3:]:
            state = functional.interpolate(state, waves.shape[3:], mode="bilinear")
        views = [state]
        for step, (read_plane, actor) in enumerate(zip(self.read_planes, self.actors, strict=True)):
            plane = functional.pixel_unshuffle(bits[-1].float() * 2 - 1, CELL)
            state = state + read_plane(plane.contiguous(memory_format=torch.channels_last))
            wave = waves[:, step].contiguous(memory_format=torch.channels_last)
            views.append(self.policy(state + self.read_waves(wave), step))
            logits.append(actor(views[-1], wave))
            bits.append(choose(logits[-1]))
        values = None
        if with_critic:
            cells = [critic(view) for critic, view in zip(self.critics, views, strict=True)]
            values = functional.pixel_shuffle(torch.cat(cells, 1).float(), CELL)
        return Episode(classes, torch.cat(logits, 1), torch.cat(bits, 1), values)

    def forward(self, pixels: Tensor, waves: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        """The logits of the steps, whose signs are the bits, and those of the classes."""
        episode = self.play(pixels, waves, greedily)
        return episode.logits, episode.classes

    def stages(self) -> list[Stage]:
        return [self.waves, self]


class _Actor(nn.Module):
    """A logit is a constant plus a mix of the waves. By its choice of mix, a pixel can shift a wave until
    it reads the same value as the rest of its object does."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, 1 + WAVES, 1)
        # Stripes to begin with: from one colour everywhere, no small change would earn anything.
        nn.init.ones_(self.mix.get_parameter("bias")[1 : 1 + WAVES // 2])

    def forward(self, view: Tensor, wave: Tensor) -> Tensor:
        mix = self.mix(view).float()
        cells = mix[:, :1] + (mix[:, 1:] * wave).sum(1, keepdim=True)
        return functional.interpolate(cells, scale_factor=CELL, mode="bilinear")


class _EncoderDecoder(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        levels = list(pairwise(_WIDTHS))
        self.down = nn.ModuleList(_Layer(fine, coarse, steps, stride=2) for fine, coarse in levels)
        self.bottom = _Layer(_WIDTHS[-1], _WIDTHS[-1], steps)
        self.narrowings = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in levels[::-1])
        self.up = nn.ModuleList(_Layer(fine, fine, steps) for fine, _ in levels[::-1])

    def forward(self, state: Tensor, step: int) -> Tensor:
        skips, features = [], state.relu()
        for layer in self.down:
            skips.append(features)
            features = layer(features, step)
        features = self.bottom(features, step)
        for narrow, layer, skip in zip(self.narrowings, self.up, skips[::-1], strict=True):
            features = layer(skip + functional.interpolate(narrow(features), skip.shape[2:]), step)
        return features


class _Layer(nn.Module):
    """The steps share a convolution. Their states differ too much to share batch norm."""

    def __init__(self, inputs: int, outputs: int, steps: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(outputs) for _ in range(steps))

    def forward(self, features: Tensor, step: int) -> Tensor:
        return self.norms[step](self.convolution(features)).relu_()
