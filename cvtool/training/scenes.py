"""A picture with its objects, and the changes that keep the two in step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_area, box_convert
from torchvision.transforms import InterpolationMode, v2

from cvtool.media.frame import Size
from cvtool.models.boxes import ABSENT
from cvtool.predict.yolo import PADDING

# Of its box. An object that a crop leaves less of could not be told from its neighbours' edges.
_LEAST_VISIBLE = 0.25


@dataclass(frozen=True)
class Scene:
    pixels: Tensor
    """(3, H, W) uint8."""
    labels: Tensor
    boxes: Tensor
    """(N, 4) xyxy pixels."""
    ids: Tensor | None = None
    """(H, W): the object that each pixel shows, counting from 1."""

    @property
    def size(self) -> Size:
        return self.pixels.shape[2], self.pixels.shape[1]

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        """The window may reach past the picture."""
        margins = (-left, left + width - self.size[0], -top, top + height - self.size[1])
        pixels = functional.pad(self.pixels, margins, value=PADDING)
        moved = self.boxes - torch.tensor([left, top] * 2)
        boxes = moved.clamp(min=0).minimum(torch.tensor([width, height] * 2))
        if self.ids is not None:
            return replace(self, pixels=pixels)._showing(functional.pad(self.ids, margins))
        stays = box_area(boxes) > _LEAST_VISIBLE * box_area(moved).clamp(max=width * height)
        return replace(self, pixels=pixels, labels=self.labels[stays], boxes=boxes[stays])

    def resized(self, size: Size) -> Self:
        scale = torch.tensor(size) / torch.tensor(self.size)
        pixels = v2.functional.resize(self.pixels, size[::-1])
        scene = replace(self, pixels=pixels, boxes=self.boxes * scale.repeat(2))
        if self.ids is None:
            return scene
        return scene._showing(
            v2.functional.resize(self.ids[None], size[::-1], InterpolationMode.NEAREST_EXACT)[0]
        )

    def flipped(self, axis: int) -> Self:
        """Axis 0 mirrors, and 1 turns upside down."""
        boxes = self.boxes.clone()
        boxes[:, axis::2] = self.size[axis] - boxes[:, axis::2].flip(1)
        ids = None if self.ids is None else self.ids.flip(1 - axis)
        return replace(self, pixels=self.pixels.flip(2 - axis), boxes=boxes, ids=ids)

    def zoomed(self, zoom: float, size: Size) -> Self:
        """A random window of `size` on the picture as it is when `zoom` times larger."""
        window = [max(1, round(side / zoom)) for side in size]
        # Drawn past both ends, so that the picture's edges are seen about as often as its middle.
        shares = (torch.rand(2) * 1.5 - 0.25).clamp(0, 1).tolist()
        left, top = (
            round(share * (own - seen)) for share, own, seen in zip(shares, self.size, window, strict=True)
        )
        return self.cropped(left, top, *window).resized(size)

    def _showing(self, ids: Tensor) -> Self:
        """With the objects that are in `ids`, each in the box around its pixels."""
        spans = ndimage.find_objects(ids.numpy(), len(self.labels)) if len(self.labels) else []
        stays = torch.tensor([span is not None for span in spans], dtype=torch.bool)
        boxes = [(x.start, y.start, x.stop, y.stop) for y, x in filter(None, spans)]
        if not stays.all():
            ids = functional.pad(stays.cumsum(0), (1, 0)).to(ids.dtype)[ids.int()]
        return replace(
            self, labels=self.labels[stays], boxes=torch.tensor(boxes).float().view(-1, 4), ids=ids
        )


def padded_objects(scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
    """(B, M) labels, and (B, M, 4) cxcywh boxes in pixels."""
    labels = pad_sequence([scene.labels for scene in scenes], batch_first=True, padding_value=ABSENT)
    boxes = pad_sequence([scene.boxes for scene in scenes], batch_first=True)
    return labels, box_convert(boxes, "xyxy", "cxcywh")


def padded_pictures(pictures: Sequence[Tensor]) -> Tensor:
    """(H, W, …) tensors, each in the top left corner of one that holds them all."""
    height, width = (max(each.shape[axis] for each in pictures) for axis in (0, 1))
    whole = pictures[0].new_zeros(len(pictures), height, width, *pictures[0].shape[2:])
    for place, each in zip(whole, pictures, strict=True):
        place[: each.shape[0], : each.shape[1]] = each
    return whole
