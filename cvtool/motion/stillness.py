"""Decides, from motion alone, on which frames of a video a model must run."""

import math
from collections import deque
from enum import Enum, auto

import numpy as np

from cvtool.media.sampling import ROUNDING
from cvtool.motion.change import changed_blocks
from cvtool.motion.field import MACROBLOCK, Flags, grown
from cvtool.motion.luma import Luma
from cvtool.motion.passage import Shot

# Once the picture has changed, the model looks this often at least, in seconds. So it sees whatever stays
# that long.
LONGEST_WAIT = 1.0
# A run is due when things have moved this share of the picture's extent, or this share of it has been
# painted anew, or a part of each.
_TRAVEL, _REPAINTED = 0.12, 1.0
# A camera's tremor alone changes up to this share of the blocks, along sharp edges.
_DRIFTED = 0.03
# So many blocks must share a speed, or appear together, to be more than noise.
_LEAST_BLOCKS = 4
# In pixels per frame. Anything slower is drift.
_LEAST_SPEED = 0.75
# Water, screens and the edges of fast things are painted anew all the time. So nothing counts as
# appearing next to blocks that move, or have changed in the last few frames.
_BUSY_FRAMES = 3
# Of the blocks that are painted anew.
_FRESH_SHARE = 0.8


class Verdict(Enum):
    STILL = auto()
    """The picture is as it was at the last run."""
    WAIT = auto()
    """It has changed, but no more than the vectors can follow."""
    RUN = auto()
    BREAK = auto()
    """Run, and carry nothing from this frame to those before it."""


class Stillness:
    """Takes the shots of one video in order."""

    def __init__(self, max_gap: float) -> None:
        self._max_gap = max_gap
        self._reference: Luma | None = None
        self._previous: Luma | None = None
        self._run_time = self._still_time = self._time = -math.inf
        self._urgency = 0.0
        self._changes: deque[Flags] = deque(maxlen=_BUSY_FRAMES)

    def judge(self, shot: Shot, may_wait: bool) -> Verdict:
        time = shot.frame.time or 0
        verdict = self._by_motion(shot)
        deadline = self._run_time + self._max_gap
        if verdict is not Verdict.STILL:
            deadline = min(deadline, self._still_time + LONGEST_WAIT)
        next_time = time + (time - self._time)
        is_due = next_time > deadline + ROUNDING or (verdict is Verdict.WAIT and not may_wait)
        if time > deadline + ROUNDING:  # the frame before stood longer than expected, and needs a run too
            verdict = Verdict.BREAK
        elif is_due and verdict is not Verdict.BREAK:
            verdict = Verdict.RUN
        if verdict is Verdict.STILL:
            self._still_time = time
        if verdict in (Verdict.RUN, Verdict.BREAK):
            self._reference, self._urgency = shot.brightness, 0
            self._run_time = self._still_time = time
        self._previous, self._time = shot.brightness, time
        return verdict

    def _by_motion(self, shot: Shot) -> Verdict:
        picture, passage = shot.brightness, shot.passage
        if picture is None or self._reference is None or self._previous is None or passage.fields is None:
            self._changes.clear()
            return Verdict.BREAK
        assert passage.moved is not None
        changed = changed_blocks(self._previous, picture, MACROBLOCK)
        speeds = [np.hypot(*field.motion[field.moving].T) for field in passage.fields]
        was_busy = grown(grown(np.any([passage.moved, *self._changes], axis=0)))
        self._changes.append(changed)
        moves = any((some >= _LEAST_SPEED).any() for some in speeds)
        if self._still_time == self._time and not moves and not changed.any():
            # Against the last run's picture, so that a drift too slow for any vector adds up.
            has_drifted = changed_blocks(self._reference, picture, MACROBLOCK).mean() > _DRIFTED
            return Verdict.WAIT if has_drifted else Verdict.STILL
        repainted = changed & ~passage.moved  # coded on their own, or copied from a later frame
        is_sudden = (repainted & ~was_busy).sum() >= max(_LEAST_BLOCKS, _FRESH_SHARE * repainted.sum())
        travel = sum(float(np.median(some)) for some in speeds if len(some) >= _LEAST_BLOCKS)
        self._urgency += travel / math.sqrt(picture.size) / _TRAVEL + repainted.mean() / _REPAINTED
        return Verdict.BREAK if is_sudden else Verdict.RUN if self._urgency >= 1 else Verdict.WAIT
