"""Any part of a video by frame number, without decoding what lies far before it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO, Self

import av

from cvtool.errors import InputError
from cvtool.media.sampling import Wanted
from cvtool.media.video import KeyFrame, Video, VideoFrame

Opener = Callable[[], Video]
Numbered = tuple[int, VideoFrame]

# Without an index, a seek lands between key frames, and pictures start at the next one.
_LEADS = (0, 2, 12)


@dataclass(frozen=True)
class Timeline:
    """Frames are numbered by their time, at the mean rate. So gaps and changes of rate need no index."""

    rate: float
    count: int
    key_frames: Sequence[KeyFrame] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, video: Video) -> Self:
        """May use `video` up."""
        return cls(
            video.mean_rate, max(1, round(video.measured_seconds() * video.mean_rate)), video.key_frames
        )

    def frames_from(self, reopen: Opener, first: int, only: Sequence[int] = ()) -> Iterator[Numbered]:
        """Starts at frame `first` or somewhat before it. May leave out all that `only` would not pick."""

        def is_picked(index: int, previous: float, time: float) -> bool:
            return previous < 0 or reaches(only, round(previous * self.rate), round(time * self.rate))

        frames = self._sought(reopen, first, is_picked if only else None)
        return ((round(frame.time * self.rate), frame) for frame in frames)

    def _sought(self, reopen: Opener, first: int, wanted: Wanted | None) -> Iterator[VideoFrame]:
        for lead in _LEADS:
            if (seconds := first / self.rate - lead) <= 0:
                break
            video = reopen()
            try:
                video.seek(seconds, self.key_frames)
                landed = next(frames := video.frames(wanted), None)
            except av.FFmpegError:
                break
            except InputError as error:
                if lead == _LEADS[-1]:  # so it is no use to decode all that comes before, either
                    raise video.damage or error from None
            else:
                if landed and round(landed.time * self.rate) <= first:
                    return chain([landed], frames)
        return reopen().frames(wanted)


def reopener(file: BinaryIO, threads: int = 1) -> Opener:
    """For a seekable file. Each video ends the use of the one before."""
    latest: Video | None = None

    def reopen() -> Video:
        nonlocal latest
        if latest is None or latest.has_moved:  # opening decodes a frame
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            latest = Video(open(os.dup(file.fileno()), "rb"), threads)
        return latest

    return reopen


def reaches(numbers: Iterable[int], previous: int, number: int) -> bool:
    """Whether `picks` would take the frame of that `number`, after that of `previous`."""
    return any(previous < each <= number for each in numbers)


def picks(
    frames: Iterable[Numbered], numbers: Iterable[int]
) -> Iterator[tuple[int, VideoFrame, VideoFrame | None]]:
    """Each number with the first frame that has reached it, and the frame before that one."""
    waiting, previous = sorted(set(numbers), reverse=True), None
    for number, frame in frames:
        while waiting and waiting[-1] <= number:
            yield waiting.pop(), frame, previous
        if not waiting:
            return
        previous = frame
