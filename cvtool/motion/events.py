"""Stretches of time in which something moves."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from cvtool.errors import InputError
from cvtool.motion.field import Field, Flags, grown
from cvtool.motion.grid import Grid
from cvtool.records import Box

# Movement must be seen twice within this many frames, which allows for repeated frames in between.
_MEMORY = 3
# A wait this many times longer than the one before it is a pause in the recording, not a low frame rate.
_PAUSE = 4


@dataclass(frozen=True)
class EventRules:
    min_duration: float
    max_gap: float
    """Seconds of stillness that an event outlasts."""
    min_motion: float
    """Pixels per frame."""
    region: Box | None = None


@dataclass
class Event:
    start: float
    end: float
    peak: float
    """The highest speed, in pixels per frame."""
    peak_time: float
    box: Box


@dataclass
class Memory:
    """All that a finder keeps from one frame to the next."""

    recent: list[tuple[float, bytes]]
    event: Event | None
    measures: tuple[float, float, float, float]


class EventFinder:
    """Takes a video's fields in order, and gives each event as soon as it is over."""

    def __init__(self, grid: Grid, rules: EventRules) -> None:
        self.grid = grid
        self._rules = rules
        picture = (0, 0, *grid.size)
        x1, y1, x2, y2 = self._bounds = _intersection(picture, rules.region or picture)
        if x1 >= x2 or y1 >= y2:
            raise InputError(
                f"is {grid.size[0]}×{grid.size[1]}, so the region lies outside it; "
                "give --region in its pixels"
            )
        self._watched = self._cells_in(self._bounds)
        self._recent: deque[tuple[float, Flags]] = deque(maxlen=_MEMORY)
        self._event: Event | None = None
        self._time = self._interval = self._stillness = self._speed = 0.0

    @property
    def memory(self) -> Memory:
        recent = [(time, cells.tobytes()) for time, cells in self._recent]
        return Memory(recent, self._event, (self._time, self._interval, self._stillness, self._speed))

    def recall(self, memory: Memory) -> None:
        for time, cells in memory.recent:
            self._recent.append((time, np.frombuffer(cells, bool).reshape(self.grid.shape)))
        self._event = memory.event
        self._time, self._interval, self._stillness, self._speed = memory.measures

    def add(self, time: float, field: Field) -> Event | None:
        usual, self._interval = self._interval, time - self._time
        ended = None
        # A recorder that movement triggers leaves out the frames in which nothing happens.
        if self._interval > max(self._rules.max_gap, _PAUSE * usual):
            ended, self._time = self.finish(), time
            self._recent.clear()
        return self._examine(time, field) or ended

    def _examine(self, time: float, field: Field) -> Event | None:
        since, self._time = self._time, time
        if not field.valid.any():  # as in a key frame: no sign of movement, nor of stillness
            return None
        speeds = np.hypot(field.motion[..., 0], field.motion[..., 1])
        moving = field.moving & (speeds >= self._rules.min_motion) & self._watched
        confirmed, start = self._confirm(moving, since)
        self._recent.append((since, moving))
        if confirmed.any():
            # A speed counts once it has held for two frames: a single one may be a false match.
            earlier_speed, self._speed = self._speed, _top_speed(speeds[confirmed])
            peak = min(self._speed, earlier_speed) if self._event else float(speeds[confirmed].min())
            self._extend(start, time, peak, self._box(confirmed))
            return None
        self._stillness += time - since
        return self.finish() if self._stillness > self._rules.max_gap else None

    def finish(self) -> Event | None:
        event, self._event = self._event, None
        return event if event and event.end - event.start >= self._rules.min_duration else None

    def _confirm(self, moving: Flags, since: float) -> tuple[Flags, float]:
        """The cells that carry on from movement nearby, as noise does not, and when that began."""
        confirmed = np.zeros_like(moving)
        if moving.any():
            for earlier, moved in reversed(self._recent):
                if (continued := moving & grown(moved)).any():
                    confirmed |= continued
                    since = earlier
        return confirmed, since

    def _extend(self, start: float, time: float, peak: float, box: Box) -> None:
        event = self._event = self._event or Event(start, time, peak, time, box)
        event.end, self._stillness = time, 0
        if peak > event.peak:
            event.peak, event.peak_time = peak, time
        (x1, y1, x2, y2), (left, top, right, bottom) = box, event.box
        event.box = (min(x1, left), min(y1, top), max(x2, right), max(y2, bottom))

    def _box(self, cells: Flags) -> Box:
        rows, columns = np.flatnonzero(cells.any(1)), np.flatnonzero(cells.any(0))
        x1, y1, x2, y2 = (int(n) * self.grid.cell for n in (columns[0], rows[0], columns[-1], rows[-1]))
        return _intersection((x1, y1, x2 + self.grid.cell, y2 + self.grid.cell), self._bounds)

    def _cells_in(self, box: Box) -> Flags:
        """Those whose centre is inside; in a box too thin to hold one, those that it touches."""
        cell, spans = self.grid.cell, []
        for low, high in (box[1::2], box[0::2]):
            first, end = round(low / cell), round(high / cell)
            spans.append(slice(first, end) if first < end else slice(int(low // cell), -int(-high // cell)))
        inside = np.zeros(self.grid.shape, bool)
        inside[tuple(spans)] = True
        return inside


def _top_speed(speeds: np.ndarray) -> float:
    """The speed of the fastest tenth of the cells: the very fastest is too often a false match."""
    return float(np.sort(speeds)[int(0.9 * (len(speeds) - 1))])


def _intersection(a: Box, b: Box) -> Box:
    x1, y1, x2, y2 = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return float(x1), float(y1), float(x2), float(y2)
