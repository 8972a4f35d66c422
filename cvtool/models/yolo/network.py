"""YOLOv3's pyramid and heads, on any encoder."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from cvtool.models.boxes import corners
from cvtool.models.encoders import FeatureMaps
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage, Trainable

STRIDES = (32, 16, 8)
ANCHORS_PER_CELL = 3
_SLOPE, _EPSILON = 0.1, 1e-6
# Past this, a box is thousands of times its anchor, and soon infinite.
_LARGEST_LOG_SCALE = 10

_unit = partial(
    Conv2dNormActivation,
    norm_layer=partial(nn.BatchNorm2d, eps=_EPSILON),
    activation_layer=partial(nn.LeakyReLU, _SLOPE),
)


class Level(nn.Module):
    """One scale of the pyramid. Its layers are declared in the order of Darknet's files."""

    def __init__(self, coarser: int, skip: int, width: int, pairs: int) -> None:
        super().__init__()
        self.narrow = _unit(coarser, width, 1) if coarser else None
        self.mix = nn.Sequential(_unit(skip + width * bool(coarser), width, 1))
        for _ in range(pairs):
            self.mix.extend([_unit(width, 2 * width, 3), _unit(2 * width, width, 1)])
        self.widen = _unit(width, 2 * width, 3)

    def forward(self, coarser: Tensor | None, skip: Tensor) -> tuple[Tensor, Tensor]:
        """What the next level gets, and what this one's head does."""
        if self.narrow:
            skip = torch.cat([functional.interpolate(self.narrow(coarser), skip.shape[2:]), skip], 1)
        mixed = self.mix(skip)
        return mixed, self.widen(mixed)


class Yolo(Stage, Trainable):
    head: nn.ModuleList

    def __init__(
        self,
        normalize: Normalize,
        encoder: FeatureMaps,
        classes: int,
        anchors: Sequence[Sequence[float]],
        darknet: bool = False,
    ) -> None:
        """`anchors` are nine widths and heights in pixels, smallest first. Unless it is to hold `darknet`'s
        weights, the pyramid is slimmed to cost a fraction of a ResNet-18."""
        super().__init__()
        self.normalize, self.encoder = normalize, encoder
        widths, pairs = ((512, 256, 128), 2) if darknet else ((128, 96, 64), 1)
        self.levels = nn.ModuleList(
            Level(*sizes, pairs) for sizes in zip((0, *widths), encoder.channels[::-1], widths, strict=False)
        )
        self.head = nn.ModuleList(
            nn.Conv2d(2 * width, ANCHORS_PER_CELL * (5 + classes), 1) for width in widths
        )
        self.decode = Decode(anchors)
        for layer in encoder.modules() if darknet else ():
            if isinstance(layer, nn.LeakyReLU):
                layer.negative_slope = _SLOPE
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps = _EPSILON

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """(B, H, W, 3) uint8 RGB to (B, rows, columns, anchors, 5 + classes) logits for each of STRIDES:
        x, y, width, height, objectness, classes."""
        maps, mixed, outputs = self.encoder(self.normalize(pixels))[::-1], None, []
        for index, (level, head, stride) in enumerate(zip(self.levels, self.head, STRIDES, strict=True)):
            skip = maps[index]
            size = [(side + stride - 1) // stride for side in pixels.shape[1:3]]
            if list(skip.shape[2:]) != size:  # encoders that do not pad, or have one stride throughout
                skip = functional.interpolate(skip, size, mode="bilinear")
            mixed, features = level(mixed, skip)
            outputs.append(head(features).permute(0, 2, 3, 1).unflatten(3, (ANCHORS_PER_CELL, -1)))
        return tuple(outputs)

    def stages(self) -> list[Stage]:
        return [self, self.decode]


class Decode(Stage):
    needs_fp32 = True
    free_axes = dict.fromkeys(range(len(STRIDES)), (1, 2))
    anchors: Tensor
    """(strides, anchors per cell, 2)."""

    def __init__(self, anchors: Sequence[Sequence[float]]) -> None:
        super().__init__()
        by_stride = torch.tensor(anchors).float().view(len(STRIDES), ANCHORS_PER_CELL, 2).flip(0)
        self.register_buffer("anchors", by_stride, persistent=False)

    def forward(self, *levels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, 4) xyxy boxes in pixels, and (B, N, classes) scores: each class's chance × objectness."""
        chances = torch.cat([level[..., 4:].flatten(1, 3) for level in levels], 1).sigmoid()
        return corners(self.boxes(levels)), chances[..., :1] * chances[..., 1:]

    def boxes(self, levels: Sequence[Tensor]) -> Tensor:
        """(B, N, 4) cxcywh in pixels."""
        boxes = []
        for index, (level, stride) in enumerate(zip(levels, STRIDES, strict=True)):
            rows, columns = (torch.arange(count, device=level.device) for count in level.shape[1:3])
            x = (level[..., 0].sigmoid() + columns[:, None]) * stride
            y = (level[..., 1].sigmoid() + rows[:, None, None]) * stride
            sizes = level[..., 2:4].clamp(max=_LARGEST_LOG_SCALE).exp() * self.anchors[index]
            boxes.append(torch.cat([x[..., None], y[..., None], sizes], 4).flatten(1, 3))
        return torch.cat(boxes, 1)
