"""Which frames of a stretch of video a model looks at."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from cvtool.media.frame import Frame, Pixels


@dataclass(frozen=True)
class Viewing:
    """Views of `frames` pictures each, `stride` frames apart."""

    frames: int
    stride: int
    most_views: int
    fit: Callable[[Frame], Pixels]
    """Gives a picture as the model takes it."""

    def views(self, count: int) -> list[list[int]]:
        """Frame numbers, for as many views as it takes to cover `count` frames, spread from end to end."""
        views = min(self.most_views, math.ceil(count / (self.frames * self.stride)))
        positions = [view / (views - 1) for view in range(views)] if views > 1 else [0.5]
        return [clip_numbers(count, self.frames, self.stride, position) for position in positions]


def clip_numbers(count: int, frames: int, stride: int, position: float) -> list[int]:
    """A clip among `count` frames, at `position` from 0 to 1. If they are too few, it spreads over all."""
    room = count - 1 - (frames - 1) * stride
    if room < 0:
        return [round(index * (count - 1) / (frames - 1)) for index in range(frames)]
    return [round(position * room) + index * stride for index in range(frames)]
