"""A frozen backbone is most of DETR's cost, so on a CPU it sees a few views of each image, once each."""

import math
from collections.abc import Sequence

from torch import Tensor, is_autocast_enabled

from cvtool.media.frame import Size
from cvtool.models.detr.backbone import Backbone

_BUDGET_BYTES = 3 << 30
_VIEWS_WANTED, _FEWEST_VIEWS, _MOST_VIEWS = 800, 2, 16


def views_per_image(sizes: Sequence[Size], bytes_per_pixel: float) -> int:
    """0 if their features would not fit in memory."""
    affordable = int(_BUDGET_BYTES / bytes_per_pixel / sum(map(math.prod, sizes)))
    views = min(affordable, _MOST_VIEWS, max(2 * _FEWEST_VIEWS, _VIEWS_WANTED // len(sizes)))
    return views // 2 * 2


class FeatureCache:
    NO_KEY = -1

    def __init__(self, all_stages: bool) -> None:
        self._stages = slice(None) if all_stages else slice(-2, None)
        self._kept: dict[int, list[Tensor]] = {}

    def bytes_per_pixel(self, backbone: Backbone) -> float:
        strides = (4, 8, 16, backbone.stride)
        sizes = [
            2 * channels / stride**2 for channels, stride in zip(backbone.channels, strides, strict=True)
        ]
        return sum(sizes[self._stages])

    def maps(self, backbone: Backbone, pixels: Tensor, views: list[list[int]]) -> list[list[Tensor]]:
        """Each picture's (C, H, W) maps. `views` has its key, width and height.

        Pictures without a key are all of one size.
        """
        if views[0][0] == self.NO_KEY:
            return [list(maps) for maps in zip(*backbone(pixels)[self._stages], strict=True)]
        for picture, (key, width, height) in zip(pixels, views, strict=True):
            if key not in self._kept:
                maps = backbone(picture[None, :height, :width])[self._stages]
                self._kept[key] = [each[0].bfloat16() for each in maps]
        kept = [self._kept[key] for key, _, _ in views]
        return kept if is_autocast_enabled("cpu") else [[each.float() for each in maps] for maps in kept]
