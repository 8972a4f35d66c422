"""`--skip-still`: a model runs on some frames of a video, and those between get what it found."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec import structs

from cvtool.media.frame import Frame
from cvtool.motion.passage import Shot
from cvtool.motion.stillness import LONGEST_WAIT, Stillness, Verdict
from cvtool.predict.carrying import Bridge
from cvtool.records import Object, Record

Predict = Callable[[Frame], Record]

# Frames wait, decoded, for the run that follows them. These take 200 MB.
_MOST_HELD_PIXELS = 130_000_000
# If two runs differ in this share of their objects, the model also runs halfway between them.
_MOST_DOUBT = 0.25


class Look:
    """One run of the model, made by whichever thread first needs it."""

    def __init__(self, predict: Predict, frame: Frame) -> None:
        self._predict = predict
        self._outcome: Frame | Record = frame
        self._lock = threading.Lock()

    def record(self) -> Record:
        with self._lock:
            if isinstance(self._outcome, Frame):
                self._outcome = self._predict(self._outcome)
            return self._outcome


@dataclass
class Stretch:
    """Consecutive shots. Stretches can be worked on side by side, and in any order."""

    shots: list[Shot]
    before: Look | None = None
    """Stands for the frame before the first."""
    last: Look | None = None
    """Of the last shot. There need be none if all are still."""
    still_count: int = 0
    """How many of the first shots show nothing that `before` did not."""

    @property
    def is_still(self) -> bool:
        return self.still_count == len(self.shots)

    @property
    def pixel_count(self) -> int:
        return sum(shot.frame.pixel_count for shot in self.shots)

    def records(self, predict: Predict) -> list[Record]:
        """One for each shot. Those that are `carried` still have the frame and time of a run."""
        last = self.last.record() if self.last else None
        if last and len(self.shots) == 1:
            return [_copy(last)]
        assert self.before
        first = self.before.record()
        if last is None:
            return [_copy(first, carried=True) for _ in self.shots]
        if first.objects is None:  # segments cannot be moved
            still = [_copy(first, carried=True) for _ in range(self.still_count)]
            return [*still, *(predict(shot.frame) for shot in self.shots[len(still) : -1]), _copy(last)]
        return [*_between(first, last, self.shots, predict), _copy(last)]


def stretches(shots: Iterable[Shot], predict: Predict, max_gap: float) -> Iterator[Stretch]:
    stillness, held = Stillness(max_gap), Stretch([])

    def release() -> Iterator[Stretch]:
        nonlocal held
        if held.shots:
            held.last = None if held.is_still else Look(predict, held.shots[-1].frame)
            done, held = held, Stretch([], held.last or held.before)
            yield done

    try:
        for shot in shots:
            is_full = held.pixel_count + shot.frame.pixel_count >= _MOST_HELD_PIXELS
            verdict = stillness.judge(shot, may_wait=not is_full)
            if verdict is Verdict.BREAK:
                yield from release()
            held.shots.append(shot)
            held.still_count += verdict is Verdict.STILL
            # With a long `max_gap`, a live stream is not kept waiting for the next run.
            is_late = (shot.frame.time or 0) - (held.shots[0].frame.time or 0) >= LONGEST_WAIT
            if verdict in (Verdict.RUN, Verdict.BREAK) or (held.is_still and (is_late or is_full)):
                yield from release()
    except Exception:  # the frames before the damage are good
        yield from release()
        raise
    yield from release()


def _between(first: Record, last: Record, shots: list[Shot], predict: Predict) -> list[Record]:
    """For all but the last of `shots`, which `last` is about."""
    if len(shots) == 1:
        return []
    steps = [shot.passage.fields or [] for shot in shots]
    bridge = Bridge(first.objects or [], last.objects or [], steps, shots[0].frame.size)
    if bridge.doubt < _MOST_DOUBT:
        return [_copy(first, True, bridge.objects_at(step)) for step in range(1, len(shots))]
    early, late = shots[: len(shots) // 2], shots[len(shots) // 2 :]
    middle = predict(early[-1].frame)
    return [*_between(first, middle, early, predict), middle, *_between(middle, last, late, predict)]


def _copy(record: Record, carried: bool = False, objects: list[Object] | None = None) -> Record:
    """Whoever takes a record may change it, while other threads still carry from the original."""
    if objects is None and record.objects is not None:
        objects = [structs.replace(found) for found in record.objects]
    return structs.replace(record, carried=carried, objects=objects)
