"""A video, or each window of it, as a few short clips for a model to look at."""

import logging
import math
import threading
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import Image

from cvtool.errors import InputError
from cvtool.media.frame import Frame, Pixels, Size, with_short_side
from cvtool.media.sampling import ROUNDING
from cvtool.media.source import spooled
from cvtool.media.timeline import Numbered, Opener, Timeline, picks, reaches, reopener
from cvtool.media.video import Video
from cvtool.media.viewing import Viewing

_log = logging.getLogger(__name__)
Item = TypeVar("Item")

# Over a shorter gap, decoding on is likely to be faster than seeking back to a key frame.
_SECONDS_WORTH_A_SEEK = 5
# A last window shorter than this share of the others joins the one before.
_LEAST_WINDOW = 0.25
_POSTER_SIDE = 200
_SECONDS_TO_REMIND = 20


class Clip(Frame):
    """As a picture, it is a rough copy of one of its middle frames. It keeps no file open."""

    start: float | None = None
    end: float | None = None
    """`start` and `end` are the seconds that a window spans."""

    def __init__(self, viewing: Viewing, views: list[list[int]], frames: Iterator[Numbered]) -> None:
        """`frames` has at least one. If they end sooner than `views` expects, the last one stands in."""
        pictures: dict[int, Pixels] = {}
        middle = views[len(views) // 2][viewing.frames // 2]
        for number, frame, _ in picks(frames, chain([0], *views)):
            if number <= middle:
                poster = frame
            pictures[number] = viewing.fit(frame)
        last = max(pictures)
        reached = [view for view in views if view[0] <= last] or views[:1]
        self.views = np.array([[pictures[min(number, last)] for number in view] for view in reached])
        self.pixel_count = self.views.size // 3
        self._size = poster.size
        self._poster = poster.pixels(with_short_side(poster.size, min(*poster.size, _POSTER_SIDE)))

    @property
    def size(self) -> Size:
        return self._size

    def pixels(self, size: Size | None = None) -> Pixels:
        return np.array(Image.fromarray(self._poster).resize(size or self._size))


def read_clips(
    file: BinaryIO, viewing: Viewing, window: float | None = None, threads: int = 1
) -> Iterator[Clip]:
    """The whole video, or each `window` seconds; then InputError if what was decoded is damaged."""
    damage: list[InputError] = []
    if window:
        yield from _windows(Video(file, threads), viewing, window, damage)
    else:
        yield from _whole(file, viewing, threads, damage)
    if damage:
        raise damage[0]


def _whole(file: BinaryIO, viewing: Viewing, threads: int, damage: list[InputError]) -> Iterator[Clip]:
    with file if file.seekable() else _spooled(file) as seekable:
        reopen = reopener(seekable, threads)
        timeline = Timeline.of(reopen())
        views = viewing.views(timeline.count)
        frames = _until_damage(_skipping(reopen, timeline, views, damage), damage)
        if (first := next(frames, None)) is not None:
            clip = Clip(viewing, views, chain([first], frames))
            deque(frames, maxlen=0)  # damage is told at the end
            yield clip


def _spooled(pipe: BinaryIO) -> BinaryIO:
    advice = "for a live stream, add --window SECONDS"
    reminder = threading.Timer(_SECONDS_TO_REMIND, _log.warning, [f"waiting for the pipe to end; {advice}"])
    reminder.daemon = True
    reminder.start()
    try:
        return spooled(pipe, advice)
    finally:
        reminder.cancel()


def _windows(video: Video, viewing: Viewing, seconds: float, damage: list[InputError]) -> Iterator[Clip]:
    """Each as soon as it has passed, so this works on a live stream."""
    length, rate = video.stated_seconds or math.inf, video.mean_rate
    last = max(0, math.ceil(min(length / seconds, 2**53) - _LEAST_WINDOW) - 1)
    shown_until = 0.0

    def place_of(time: float) -> tuple[int, int]:
        """The window, and the frame's number in it."""
        index = int((time + ROUNDING) / seconds)
        index = min(index, last) if time < length else index
        return index, int((time + ROUNDING - index * seconds) * rate)

    def span_of(index: int) -> tuple[float, float]:
        return index * seconds, length if index == last else (index + 1) * seconds

    @lru_cache(1)
    def views_of(index: int) -> list[list[int]]:
        start, end = span_of(index)
        return viewing.views(max(1, round((end - start) * rate)))

    def is_picked(frame: int, previous: float, time: float) -> bool:
        (earlier, passed), (index, number) = place_of(previous), place_of(time)
        return previous < 0 or index != earlier or reaches(chain(*views_of(index)), passed, number)

    def placed() -> Iterator[tuple[int, Numbered]]:
        nonlocal shown_until
        for frame in _until_damage(video.frames(is_picked), damage):
            (index, number), shown_until = place_of(frame.time), float(frame.previous_end)
            yield index, (number, frame)
        shown_until = float(video.clock.end)

    for index, group in groupby(placed(), lambda pair: pair[0]):
        frames, (start, end) = (numbered for _, numbered in group), span_of(index)
        clip = Clip(viewing, views_of(index), frames)
        deque(frames, maxlen=0)  # up to the next window's first frame
        clip.start, clip.end, clip.progress = start, min(end, shown_until), video.progress(end)
        yield clip


def _until_damage(frames: Iterator[Item], damage: list[InputError]) -> Iterator[Item]:
    try:
        yield from frames
    except InputError as error:
        damage.append(error)


def _skipping(
    reopen: Opener, timeline: Timeline, views: list[list[int]], damage: list[InputError]
) -> Iterator[Numbered]:
    """The frames of `views`, and others that are decoded on the way to the video's end."""
    numbers = list(chain(*views))
    frames, later = timeline.frames_from(reopen, 0, numbers), deque(views)
    while (numbered := next(frames, None)) is not None:
        yield numbered
        number, frame = numbered
        while later and later[0][-1] <= number:
            later.popleft()
            if later and later[0][0] - number > _SECONDS_WORTH_A_SEEK * timeline.rate:
                damage += filter(None, [frame.video.damage])
                frames = timeline.frames_from(reopen, later[0][0], numbers)
