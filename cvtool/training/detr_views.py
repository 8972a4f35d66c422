"""DETR's training batches. A frozen backbone is most of its cost, so on a CPU that sees only a few views of
each image, once each, and its features are kept."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cvtool.models.detr.backbone import Backbone
from cvtool.predict.detector import GRID
from cvtool.training import ranks
from cvtool.training.decoded import CACHE_BYTES
from cvtool.training.detr_pass import DetrBatch
from cvtool.training.objects import ObjectTask
from cvtool.training.scenes import Scene, padded_objects, padded_pictures

_BUDGET_BYTES = min(3 << 30, CACHE_BYTES)
_VIEWS_WANTED, _USUAL_VIEWS, _MOST_VIEWS = 800, 4, 16
_LARGEST_SHIFT = 0.3
_NO_KEY = -1


class Views:
    def __init__(self, task: ObjectTask) -> None:
        self._task = task
        self._has_masks = task.spec.task != "detect"
        self._stages = slice(None) if self._has_masks else slice(-2, None)
        self._kept: dict[int, list[Tensor]] = {}
        self.per_image = 0
        """0 if every view is a new one."""

    def keep_features_of(self, backbone: Backbone) -> None:
        """Unless not even an image and its mirror image would fit in memory."""
        strides = (4, 8, 16, backbone.stride)
        per_pixel = [2 * width / stride**2 for width, stride in zip(backbone.channels, strides, strict=True)]
        sizes = self._task.sizes
        affordable = int(_BUDGET_BYTES / sum(per_pixel[self._stages]) / sum(map(math.prod, sizes)))
        self.per_image = min(affordable, _MOST_VIEWS, max(_USUAL_VIEWS, _VIEWS_WANTED // len(sizes))) // 2 * 2

    def batch(self, images: Sequence[int]) -> DetrBatch:
        if self.per_image:
            keys = [
                image * self.per_image + int(torch.randint(self.per_image, ())) for image in ranks.own(images)
            ]
            views = list(map(self._view, keys))
        else:
            views = self._task.fresh_scenes(images)
            keys = [_NO_KEY] * len(views)
        # Moving kept features about costs nothing, and keeps the queries from learning each view by heart.
        reach = _LARGEST_SHIFT if self.per_image and not self._has_masks else 0
        sizes = torch.tensor([view.size for view in views])
        shifts = (sizes / GRID * torch.rand(2) * reach).round().long() * GRID
        shifts *= torch.randint(2, (len(images), 2))[ranks.own_rows(len(images))] * 2 - 1
        moves = zip(views, shifts.tolist(), strict=True)
        scenes = [view.cropped(-right, -down, *view.size) for view, (right, down) in moves]
        labels, boxes = objects_of(scenes)
        ids = [torch.zeros(0, 0) if scene.ids is None else scene.ids[::2, ::2] for scene in scenes]
        return DetrBatch(
            padded_pictures([view.pixels.permute(1, 2, 0) for view in views]),
            torch.tensor(keys),
            sizes,
            shifts,
            labels,
            boxes,
            padded_pictures(ids),
            objects=torch.zeros(len(views)),
        )

    def features(self, backbone: Backbone, batch: DetrBatch) -> list[list[Tensor]]:
        """For each group of pictures, maps untouched by padding: the last two, or all four for masks."""
        if not self.per_image:  # new views are all of one size
            return [backbone(batch.pixels)[self._stages]]
        keys = batch.keys.tolist()
        for key, pixels, (width, height) in zip(keys, batch.pixels, batch.sizes.tolist(), strict=True):
            if key not in self._kept:
                maps = backbone(pixels[None, :height, :width])[self._stages]
                self._kept[key] = [each.bfloat16() for each in maps]
        precision = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        return [[each.to(precision) for each in self._kept[key]] for key in keys]

    def _view(self, key: int) -> Scene:
        """An image's first views are its plain flips."""
        image, view = divmod(key, self.per_image)
        scene = self._task.scene(image, view)
        if view < 1 << len(self._task.flip_axes):
            return scene
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(key)
            return self._task.varied(scene, scene.size)


def objects_of(scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
    """Labels, and cxcywh boxes in 0..1."""
    labels, boxes = padded_objects(scenes)
    return labels, boxes / torch.tensor([scene.size * 2 for scene in scenes])[:, None]
