"""One colour per class, the same in every picture, run and model."""

import colorsys
import zlib
from functools import lru_cache

Colour = tuple[int, int, int]

# Picked so that the commonest classes (person, car, cat, dog, chair, …) get colours far apart.
_SEED = 3423
_GOLDEN_RATIO = 0.618033988749895


@lru_cache(maxsize=4096)
def class_colour(label: str) -> Colour:
    return numbered_colour(zlib.crc32(label.encode(), _SEED))


def numbered_colour(number: int) -> Colour:
    """Vivid colours; those of nearby numbers are far apart."""
    saturation, value = ((0.85, 1.0), (0.95, 0.8), (0.55, 1.0))[number % 3]
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, saturation, value)
    return round(red * 255), round(green * 255), round(blue * 255)


def ink_on(colour: Colour) -> Colour:
    """Black or white, whichever reads better on `colour`."""
    red, green, blue = colour
    return (0, 0, 0) if 0.299 * red + 0.587 * green + 0.114 * blue > 135 else (255, 255, 255)
