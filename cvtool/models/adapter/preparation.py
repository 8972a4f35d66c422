"""What an image processor of transformers does to a picture, as plain data. Imports no torch."""

import math
from dataclasses import dataclass, replace
from typing import Self

Size = tuple[int, int]
"""Width, height."""

BILINEAR = 2
PADDING = -1
"""Marks the pixels that a network is told to ignore."""
# Of a picture whose shape the network follows. A thinner one would vanish in its encoder.
_LEAST_SIDE = 32


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """A picture is resized, then cropped, padded or split into windows, then normalised."""

    size: Size | None = None
    """Without it, the picture keeps its shape and `short` is its short side."""
    fits_inside: bool = False
    """Whether the picture keeps its shape within `size`, instead of being stretched to it."""
    short: int = 0
    long: int | None = None
    """The most that the long side may have."""
    multiple: int = 1
    """Sides are rounded up to a multiple of this or, if it is negative, down."""
    resample: int = BILINEAR
    """One of Pillow's filters."""
    antialias: bool = True
    crop: Size | None = None
    pad: Size | None = None
    hides_padding: bool = False
    """Whether padding is zero after normalisation and masked out, instead of black."""
    splits: bool = False
    """Into overlapping squares along the long side."""
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (1, 1, 1)
    is_bgr: bool = False

    @property
    def canvas(self) -> Size | None:
        """The size of the network's input, unless that follows the picture's."""
        if self.splits:
            return self.short, self.short
        return (
            self.pad or self.crop or (self.resized(self.size) if self.size and not self.fits_inside else None)
        )

    @property
    def side(self) -> int:
        """What --size stands for."""
        return min(self.canvas or self.size or (self.short,))

    @property
    def in_floats(self) -> bool:
        """Whether the prepared pixels are more than uint8 can hold."""
        return self.hides_padding or not self.antialias

    def resized(self, size: Size) -> Size:
        """Rounded as transformers does."""
        if self.size and self.fits_inside:
            scale = min(self.size[0] / size[0], self.size[1] / size[1])
            size = int(size[0] * scale), int(size[1] * scale)
        else:
            size = self.size or self._in_proportion(size)
        least = 1 if self.pad or self.crop or (self.size and not self.fits_inside) else _LEAST_SIDE
        width, height = (max(least, math.ceil(side / self.multiple) * self.multiple) for side in size)
        return width, height

    def with_side(self, side: int) -> Self:
        def scaled(length: int) -> int:
            return length * side // self.side

        size, crop, pad = (
            each and (scaled(each[0]), scaled(each[1])) for each in (self.size, self.crop, self.pad)
        )
        return replace(
            self,
            size=size,
            crop=crop,
            pad=pad,
            short=scaled(self.short),
            long=self.long and scaled(self.long),
        )

    def stretched(self) -> Self:
        """The same, but for a picture that fills the canvas and loses nothing to it."""
        if not self.canvas:
            return self
        return replace(self, size=self.canvas, fits_inside=False, crop=None, pad=None, hides_padding=False)

    def _in_proportion(self, size: Size) -> Size:
        short, long = sorted(size)
        wanted: float = self.short
        if self.long and long / short * self.short > self.long:
            wanted = self.long * short / long
        if round(wanted) == short and long <= (self.long or long):
            return size
        sides = round(wanted), int(wanted * long / short)
        return sides if size[0] <= size[1] else (sides[1], sides[0])
