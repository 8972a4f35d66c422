"""Which frames of a video to look at."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from cvtool.errors import UsageError
from cvtool.media.frame import Frame

# Containers round timestamps, some to the millisecond: a frame that early for its turn is on time.
ROUNDING = 0.001

Wanted = Callable[[int, float, float], bool]
"""Of a frame's number, the time of the frame before it (negative if there is none), and its own time."""


@dataclass(frozen=True)
class Sampling:
    every: int = 1
    fps: float | None = None

    @classmethod
    def of(cls, every: int | None, fps: float | None) -> Self:
        if every and fps:
            raise UsageError("give either --every or --fps, not both")
        return cls(every or 1, fps)

    @property
    def wanted(self) -> Wanted | None:
        """None if all are."""
        return self._takes if self.every > 1 or self.fps else None

    def select(self, frames: Iterable[Frame], previous: float = -1) -> Iterator[Frame]:
        """Images and pages have no time, and are all kept. `previous` is that of the frame before these."""
        for frame in frames:
            if frame.time is None or frame.index is None or self._takes(frame.index, previous, frame.time):
                yield frame
            previous = frame.time or 0

    def _takes(self, index: int, previous: float, time: float) -> bool:
        if self.fps is None:
            return index % self.every == 0
        return math.floor((time + ROUNDING) * self.fps) > math.floor((previous + ROUNDING) * self.fps)
