"""Corrects each box from the finer features under it. Not in the paper.

DETR reads a box off attention over the whole picture, which takes far more data and time to get right
for small objects than fine-tuning has. This is the same everywhere in a picture, so it learns at once.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.detr.config import DetrConfig

_CHANNELS, _POINTS = 64, 5
# How far the outer points are from a box's centre, as a share of its size.
_REACH = 0.75
# Of the practice boxes: the deviation of their centres, in sizes, and of the logarithms of their sizes.
_JITTER = 0.25


class CloserLook(nn.Module):
    offsets: Tensor

    def __init__(self, config: DetrConfig, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Linear(channels, _CHANNELS), nn.LayerNorm(_CHANNELS))
        self.mix = nn.Sequential(
            nn.Linear(_CHANNELS * _POINTS**2, config.width), nn.LayerNorm(config.width), nn.ReLU()
        )
        self.classes = nn.Linear(config.width, config.class_slots + 1)
        self.boxes = nn.Linear(config.width, 4)
        for parameter in (*self.classes.parameters(), *self.boxes.parameters()):
            nn.init.zeros_(parameter)  # so that it starts out changing nothing
        steps = torch.linspace(-_REACH, _REACH, _POINTS)
        self.register_buffer("offsets", torch.cartesian_prod(steps, steps), persistent=False)

    def features(self, maps: list[Tensor]) -> Tensor:
        """From the backbone's maps, of which it reads the one at stride 16."""
        return self.narrow(maps[-2].permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def forward(self, features: Tensor, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Better (B, Q, classes + 1) logits and (B, Q, 4) cxcywh boxes."""
        mixed, boxes = self._step(features, self._step(features, boxes)[1])
        return logits + self.classes(mixed), boxes

    def practice_loss(self, features: Tensor, true: Tensor, noise: Tensor) -> Tensor:
        """For each image, how far off it leaves (B, N, 4) true boxes that normal `noise` has disturbed.
        DETR's own mistakes on its training images are too few and too small to learn from."""
        moves, scales = (_JITTER * noise).split(2, -1)
        mended = self._step(features, _moved(true, moves, scales))[1]
        return ((mended - true).abs() / true[..., 2:].repeat(1, 1, 2)).sum(2).mean(1)

    def _step(self, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        boxes = boxes.detach()
        points = boxes[:, :, None, :2] + boxes[:, :, None, 2:] * self.offsets
        seen = functional.grid_sample(features, 2 * points - 1, align_corners=False)
        mixed = self.mix(seen.permute(0, 2, 3, 1).flatten(2))
        return mixed, _moved(boxes, *(self.boxes(mixed) / 4).split(2, -1))


def _moved(boxes: Tensor, moves: Tensor, scales: Tensor) -> Tensor:
    centres, sizes = boxes.split(2, -1)
    return torch.cat([centres + moves * sizes, sizes * scales.exp()], -1)
