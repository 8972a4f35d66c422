"""A picture from any input: an image, a page, or a frame of a video."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.errors import InputError
from cvtool.records import Record

Pixels = NDArray[np.uint8]
"""(height, width, channels), upright."""

Size = tuple[int, int]
"""Width, height."""

MAX_PIXELS = 260_000_000


class Frame(ABC):
    index: int | None = None
    """Counts from 0 in display order; None for an image that holds one picture."""
    time: float | None = None
    """Seconds since the first frame."""
    progress = 1.0
    """The share of its input that is done once this frame is."""
    colour_profile: bytes | None = None
    """The ICC profile that its RGB values refer to."""
    pixel_count: int
    """Known before decoding, so that work in flight can be held to a memory budget."""
    views: Pixels | None = None
    """If it stands for a stretch of video: (views, frames, height, width, 3), fitted to a model."""

    @property
    @abstractmethod
    def size(self) -> Size:
        """As a viewer shows it."""

    @abstractmethod
    def pixels(self, size: Size | None = None) -> Pixels:
        """A new RGB array, at `size` if given. Asking for less is faster than scaling down later."""

    def pixels_near(self, size: Size) -> Pixels:
        """What is quickest to get, and becomes `pixels(size)` when resized as Pillow does bilinearly."""
        return self.pixels(size)

    def picture(self) -> Image.Image:
        """In RGB at full size, to cut parts from. It may be the frame's own copy, so must not be changed."""
        return Image.fromarray(self.pixels())

    def picture_to_change(self) -> Image.Image:
        """The same, but the caller's own."""
        return Image.fromarray(self.pixels())

    def give_size_to(self, record: Record) -> None:
        """If `record` already has another, its coordinates do not fit."""
        width, height = self.size
        if record.width and record.height and (record.width, record.height) != self.size:
            raise InputError(
                f"is {width}×{height}, but its record says {record.width}×{record.height}; "
                "use the picture that the labels were made for"
            )
        record.width, record.height = self.size


def with_short_side(size: Size, short_side: int) -> Size:
    """Scaled in proportion, the long side rounded down."""
    return size[0] * short_side // min(size), size[1] * short_side // min(size)


def check_size(width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        raise InputError(
            f"{width}×{height} pixels is past the limit of {limit // 10**6} megapixels; "
            "scale it down or cut it up"
        )
