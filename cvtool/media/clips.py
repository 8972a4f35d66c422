"""A video, or each window of it, as a few short clips for a model to look at."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import Image

from cvtool.errors import InputError
from cvtool.media.frame import Frame, Pixels, Size, with_short_side
from cvtool.media.sampling import ROUNDING
from cvtool.media.source import spooled
from cvtool.media.timeline import Numbered, Opener, Timeline, picks, reopener
from cvtool.media.video import Video, VideoFrame
from cvtool.media.viewing import Viewing

Item = TypeVar("Item")

# Over a shorter gap, decoding on is likely to be faster than seeking back to a key frame.
_SECONDS_WORTH_A_SEEK = 5
# A last window shorter than this share of the others joins the one before.
_LEAST_WINDOW = 0.25
_POSTER_SIDE = 200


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
    with file if file.seekable() else spooled(file) as seekable:
        reopen = reopener(seekable, threads)
        timeline = Timeline.of(reopen())
        views = viewing.views(timeline.count)
        frames = _until_damage(_skipping(reopen, timeline, views, damage), damage)
        if (first := next(frames, None)) is not None:
            clip = Clip(viewing, views, chain([first], frames))
            deque(frames, maxlen=0)  # damage is told at the end
            yield clip


def _windows(video: Video, viewing: Viewing, seconds: float, damage: list[InputError]) -> Iterator[Clip]:
    """Each as soon as it has passed, so this works on a live stream."""
    length, rate = video.stated_seconds or math.inf, video.mean_rate
    last = max(0, math.ceil(min(length / seconds, 2**53) - _LEAST_WINDOW) - 1)
    shown_until = 0.0

    def window_of(frame: VideoFrame) -> int:
        index = int((frame.time + ROUNDING) / seconds)
        return min(index, last) if frame.time < length else index

    def numbered(frames: Iterable[VideoFrame]) -> Iterator[Numbered]:
        nonlocal shown_until
        first = None
        for frame in frames:
            first, shown_until = first or frame, float(frame.exact_time + frame.duration)
            yield round((frame.time - first.time) * rate), frame

    for index, group in groupby(_until_damage(video.frames(), damage), window_of):
        start = index * seconds
        end = length if index == last else start + seconds
        frames = numbered(group)
        clip = Clip(viewing, viewing.views(max(1, round((end - start) * rate))), frames)
        deque(frames, maxlen=0)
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
    """The video's frames to its end, less the long gaps between `views`."""
    frames, later = timeline.frames_from(reopen, 0), deque(views)
    while (numbered := next(frames, None)) is not None:
        yield numbered
        number, frame = numbered
        while later and later[0][-1] <= number:
            later.popleft()
            if later and later[0][0] - number > _SECONDS_WORTH_A_SEEK * timeline.rate:
                damage += filter(None, [frame.video.damage])
                frames = timeline.frames_from(reopen, later[0][0])
