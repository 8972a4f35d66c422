"""Frames from any input, whatever its name claims it is."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath

from cvtool.errors import InputError
from cvtool.media.frame import Frame
from cvtool.media.image import read_image
from cvtool.media.kinds import is_image
from cvtool.media.sampling import Wanted
from cvtool.media.source import Source


def read_frames(
    source: Source, threads: int = 1, keep_sound: bool = False, wanted: Wanted | None = None
) -> Iterator[Frame]:
    """Raises InputError, after any good frames, if the input is bad. Frames not `wanted` may be left out."""
    file, signature = source.open()
    if is_image(signature, source.suffix):
        yield from read_image(file)
    else:
        from cvtool.media.video import Video  # FFmpeg takes longer to load than a photo to decode

        yield from Video(file, threads, keep_sound).frames(wanted)


class FrameFinder:
    """The frames of one input by number. Asked in rising order, it reads the input once."""

    def __init__(self, source: Source, threads: int = 1, keep_sound: bool = False) -> None:
        self._read = partial(read_frames, source, threads, keep_sound)
        self._latest = math.inf
        self.rest: Iterator[Frame] = iter(())
        """Those after the one last found."""

    def at(self, number: int | None) -> Frame:
        wanted = number or 0
        if wanted <= self._latest:
            self.rest = self._read()
        frame = next((later for later in self.rest if (later.index or 0) >= wanted), None)
        if frame is None or (frame.index or 0) != wanted:
            raise InputError(f"has no frame {wanted}; if it has changed, predict on it again")
        self._latest = wanted
        return frame


def frame_at(file: str, number: int | None = None) -> Frame:
    return FrameFinder(Source(file, PurePath(file))).at(number)
