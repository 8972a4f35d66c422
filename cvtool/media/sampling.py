"""Which frames of a video to look at."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from cvtool.errors import UsageError
from cvtool.media.frame import Frame

# Containers round timestamps, some to the millisecond: a frame that early for its turn is on time.
ROUNDING = 0.001


@dataclass(frozen=True)
class Sampling:
    every: int = 1
    fps: float | None = None

    @classmethod
    def of(cls, every: int | None, fps: float | None) -> Self:
        if every and fps:
            raise UsageError("give either --every or --fps, not both")
        return cls(every or 1, fps)

    def select(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Images and pages have no time, and are all kept."""
        next_turn = 0
        for frame in frames:
            if frame.time is None or frame.index is None:
                yield frame
            elif self.fps is None:
                if frame.index % self.every == 0:
                    yield frame
            elif (turn := math.floor((frame.time + ROUNDING) * self.fps)) >= next_turn:
                next_turn = turn + 1
                yield frame
