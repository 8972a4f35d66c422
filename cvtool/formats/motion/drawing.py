"""Draws motion on a picture, all cells at once."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.media.frame import Pixels
from cvtool.motion.field import Field
from cvtool.motion.matching import Floats

_SLOWEST_DRAWN = 0.75  # noise alone gives a flat block up to half a pixel along each axis
_ARROW_FRAMES = 4
"""An arrow shows where its cell would be after this many frames, up to `_LONGEST_ARROW` cells."""
_LONGEST_ARROW = 2
_FULL_COLOUR_SPEED = 8


def draw_arrows(picture: Pixels, field: Field, cell: int) -> Pixels:
    # Points and steps are complex numbers, x + iy, so that turning one is a multiplication.
    steps = field.motion[..., 0] + 1j * field.motion[..., 1]
    rows, columns = np.nonzero(np.abs(steps) >= _SLOWEST_DRAWN)
    steps = steps[rows, columns]
    headings = steps / np.abs(steps)
    lengths = np.clip(np.abs(steps) * _ARROW_FRAMES, 4, _LONGEST_ARROW * cell)
    tails = (columns + 0.5 + 1j * (rows + 0.5)) * cell
    tips = tails + headings * lengths
    barbs = headings * np.minimum(lengths / 2, max(4, cell / 4))
    strokes = [(tips, tails - tips), *((tips, barbs * np.exp(turn * 1j)) for turn in (2.6, -2.6))]
    points = np.concatenate([_points_along(start, span) for start, span in strokes], axis=1)
    height, width = picture.shape[:2]
    # Light colours with a dark shadow show on any background.
    light = 255 - (255 - _direction_colours(np.angle(steps))[:, None]) * 0.65
    for offset, colours in ((1 + 1j, np.zeros(3)), (0, light)):
        x, y = (points + offset).real.clip(0, width - 1), (points + offset).imag.clip(0, height - 1)
        picture[y.astype(np.intp), x.astype(np.intp)] = colours
    return picture


def draw_colours(picture: Pixels, field: Field, cell: int) -> Pixels:
    """Hue is direction and strength is speed, as the wheel in the top right corner shows."""
    canvas = Image.fromarray(picture)
    tint = _tint(field.motion)
    tint = tint.resize((tint.width * cell, tint.height * cell), Image.Resampling.NEAREST)
    canvas.paste(tint, mask=tint)
    wheel = _wheel(min(canvas.size) // 16)
    canvas.paste(wheel, (canvas.width - wheel.width * 5 // 4, wheel.height // 4), wheel)
    return np.array(canvas)


def _tint(motion: Floats) -> Image.Image:
    speeds = np.hypot(motion[..., 0], motion[..., 1])
    strength = 0.85 * np.sqrt(np.minimum(speeds / _FULL_COLOUR_SPEED, 1)) * (speeds >= _SLOWEST_DRAWN)
    colours = _direction_colours(np.arctan2(motion[..., 1], motion[..., 0]))
    return Image.fromarray(np.dstack([colours, (255 * strength).astype(np.uint8)]))


@lru_cache(maxsize=4)
def _wheel(radius: int) -> Image.Image:
    axis = np.linspace(-_FULL_COLOUR_SPEED, _FULL_COLOUR_SPEED, 2 * radius + 1, dtype=np.float32)
    motion = np.dstack(np.meshgrid(axis, axis))
    motion[np.linalg.norm(motion, axis=-1) > _FULL_COLOUR_SPEED] = 0
    return _tint(motion)


def _points_along(starts: np.ndarray, spans: np.ndarray) -> np.ndarray:
    count = int(np.abs(spans).max(initial=0)) + 2
    points: np.ndarray = starts[:, None] + spans[:, None] * np.linspace(0, 1, count)
    return points


def _direction_colours(angles: Floats) -> NDArray[np.uint8]:
    """Red is to the right, then through green (down and left) and blue (up and left)."""
    sextants = (angles[..., None] * 3 / np.pi + np.array([0, 4, 2])) % 6
    colours: NDArray[np.uint8] = (255 * (np.abs(sextants - 3) - 1).clip(0, 1)).astype(np.uint8)
    return colours
