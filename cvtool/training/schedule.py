"""How far along a run is, by steps or by the clock, and the learning rate there."""

import math
import time

_WARM_UP = 0.04
_FEWEST_EPOCHS, _MOST_EPOCHS = 5, 100


def planned_epochs(epochs: int | None, lengths: int, examples_wanted: int, examples_per_epoch: int) -> int:
    usual = min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, math.ceil(examples_wanted / examples_per_epoch)))
    return epochs or usual * lengths


def rate_factor(progress: float) -> float:
    """A linear warm-up, then half a cosine."""
    return min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * min(1, progress))) / 2


class Schedule:
    def __init__(self, total_steps: int, deadline: float | None, progress: float) -> None:
        """`deadline` is on `time.monotonic`'s clock. `progress` is where a resumed run stands."""
        self.total_steps = total_steps
        self.deadline = deadline
        self._began, self._first_progress = time.monotonic(), progress

    def progress(self, step: int, seconds_to_finish: float) -> float:
        """Whichever is further along: the steps or, less what closing will take, the time."""
        by_steps = step / self.total_steps
        if self.deadline is None:
            return by_steps
        whole = self.deadline - self._began
        # Early estimates are rough, and a slow validation is cut short rather than eat the run.
        available = max(1e-9, whole - seconds_to_finish, whole / 2)
        used = (time.monotonic() - self._began) / available
        return min(1, max(by_steps, self._first_progress + used * (1 - self._first_progress)))
