"""Frame times that start at 0 and always advance, whatever the container's timestamps do."""

from fractions import Fraction
from typing import NamedTuple

import av

from cvtool.media.decoding import FrameHeader

_FALLBACK_RATE = 25
# A higher stated rate is the container's clock resolution, not a frame rate.
_HIGHEST_RATE = 480


class Reading(NamedTuple):
    """All that a clock has learnt from frames."""

    time: Fraction | None
    stamp: int | None
    end: Fraction
    origin: Fraction


class Clock:
    def __init__(self, stream: av.VideoStream) -> None:
        self.tick = _fraction(stream.time_base) or Fraction(1, _FALLBACK_RATE)
        """The seconds that one step of a timestamp stands for."""
        stated = _fraction(stream.guessed_rate)
        self.rate = stated if stated and stated <= _HIGHEST_RATE else Fraction(_FALLBACK_RATE)
        # AVI stores no display times; the decoder's output carries the decoding times in order.
        self._use_dts = stream.container.format.name == "avi"
        self._previous: Fraction | None = None
        self._previous_stamp: int | None = None
        self.end = Fraction(0)
        """When the latest frame leaves the screen."""
        self.origin = Fraction(0)
        """The container's time that counts as 0. It moves where timestamps start over."""

    @property
    def reading(self) -> Reading:
        return Reading(self._previous, self._previous_stamp, self.end, self.origin)

    @reading.setter
    def reading(self, reading: Reading) -> None:
        self._previous, self._previous_stamp, self.end, self.origin = reading

    @property
    def latest(self) -> float:
        """The time of the latest frame; negative if there has been none."""
        return -1.0 if self._previous is None else float(self._previous)

    def resume(self, origin: Fraction, time: Fraction) -> None:
        """After a seek: timestamps count from `origin`, and a frame without one is at `time`."""
        self.reading = Reading(Fraction(-1), 0, time, origin)

    def advance(self, frame: FrameHeader) -> tuple[Fraction, Fraction]:
        """The time and duration, in seconds, of the next frame in display order."""
        stamp = frame.dts if self._use_dts else frame.pts
        time = self.end
        if stamp is not None:
            if self._previous is None or self._previous_stamp is None:
                self.origin = stamp * self.tick - time
            elif stamp * self.tick - self.origin > self._previous:
                time = stamp * self.tick - self.origin
            elif stamp < self._previous_stamp:
                self.origin = stamp * self.tick - time
            self._previous_stamp = stamp
        duration = frame.duration * self.tick if frame.duration > 0 else 1 / self.rate
        self._previous, self.end = time, time + duration
        return time, duration


def _fraction(ratio: av.AVRational | None) -> Fraction | None:
    """FFmpeg's own are held to 32 bits, and so round when multiplied."""
    return Fraction(ratio.num, ratio.den) if ratio else None
