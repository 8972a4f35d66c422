"""DETR's panoptic head: each query's attention over the picture, refined by a small pyramid to stride 4."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.detr.config import DetrConfig

_PROFILES = 2


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.GroupNorm(min(8, outputs), outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features)).relu_()


class MaskHead(nn.Module):
    """In two steps, so that what all queries share is computed once, and the rest only for those kept."""

    def __init__(self, config: DetrConfig, channels: Sequence[int]) -> None:
        """`channels` are those of the backbone's four maps."""
        super().__init__()
        self._width, self._heads = config.width, config.heads
        joined = config.width + config.heads
        widths = [joined, *(config.width // share for share in (2, 4, 8, 16))]
        self.q_proj = nn.Linear(config.width, config.width)
        self.k_proj = nn.Linear(config.width, config.width)
        self.entry = Block(joined, joined)
        self.blocks = nn.ModuleList(Block(*pair) for pair in pairwise(widths))
        self.adapters = nn.ModuleList(
            nn.Conv2d(*pair, 1) for pair in zip(channels[2::-1], widths[1:-1], strict=True)
        )
        self.output = nn.Conv2d(widths[-1], 1, 3, padding=1)
        self.guides = nn.ModuleList(
            nn.Conv2d(_PROFILES, width, 1, bias=False) for width in widths[:-1] if config.guided
        )

    def context(self, tokens: Tensor, memory: Tensor, maps: Sequence[Tensor]) -> list[Tensor]:
        """What a picture's queries share, from the encoder's input and output and the backbone's maps."""
        features = tokens.transpose(1, 2).unflatten(2, maps[-1].shape[2:])
        conv = self.entry.conv
        shared = functional.conv2d(features, conv.weight[:, : self._width], conv.bias, padding=1)
        skips = [adapt(each) for adapt, each in zip(self.adapters, maps[2::-1], strict=True)]
        return [self.k_proj(memory), shared, *skips]

    def forward(self, objects: Tensor, rows: Tensor, columns: Tensor, *context: Tensor) -> Tensor:
        """(B, N, width) objects, with the `box_profiles` of their boxes, to (B, N, H / 4, W / 4) logits."""
        keys, shared, *skips = context
        queries = self.q_proj(objects).unflatten(2, (self._heads, -1)).transpose(1, 2)
        logits = queries @ keys.unflatten(2, (self._heads, -1)).permute(0, 2, 3, 1)
        logits = logits.transpose(1, 2).flatten(2) * (self._width // self._heads) ** -0.5
        attention = logits.softmax(2)  # over heads and places together
        if self.guides:  # shares of a thousandth would go unnoticed beside the features for a long time
            attention = (attention * attention.shape[2]).log1p()
        attention = attention.reshape(-1, self._heads, *shared.shape[2:])
        features = functional.conv2d(
            _channels_last(attention), self.entry.conv.weight[:, self._width :], padding=1
        )
        features = self.entry.norm(self._joined(0, features, shared, rows, columns)).relu_()
        features = self.blocks[0](features)
        for level, skip in enumerate(skips, 1):
            features = functional.interpolate(features, skip.shape[2:])
            features = self.blocks[level](self._joined(level, features, skip, rows, columns))
        return self.output(features).reshape(objects.shape[0], -1, *skips[-1].shape[2:])

    def _joined(self, level: int, features: Tensor, shared: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """Each query's own features, plus its picture's and, if guided, a drawing of its box."""
        if self.guides:
            box = rows.flatten(0, 1)[:, :, :, None] * columns.flatten(0, 1)[:, :, None]
            box = functional.interpolate(box, shared.shape[2:], mode="bilinear")
            features = features + self.guides[level](_channels_last(box))
        places = features.permute(0, 2, 3, 1).unflatten(0, (shared.shape[0], -1))
        return (places + shared.permute(0, 2, 3, 1)[:, None]).flatten(0, 1).permute(0, 3, 1, 2)


def box_profiles(boxes: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """(B, N, 4) cxcywh boxes in 0..1 as (B, N, 2, height) and (B, N, 2, width): a plateau and an arch."""

    def along(centres: Tensor, lengths: Tensor, cells: int) -> Tensor:
        offsets = (torch.arange(cells, device=boxes.device) + 0.5 - centres * cells).abs()
        reach = lengths * cells / 2 + 0.5
        return torch.stack([(reach - offsets).clamp(0, 1), (1 - (offsets / reach) ** 2).relu()], 2)

    x, y, across, down = boxes.split(1, -1)
    return along(y, down, height), along(x, across, width)


def _channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)
