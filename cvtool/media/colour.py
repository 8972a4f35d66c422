"""Any of Pillow's pixel modes to the 8-bit RGB that a viewer would show."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_ROWS_AT_ONCE = 256


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(image, mask=image)
        return white
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    finite = np.isfinite(values)
    black, white = _display_range(values, finite)
    grey = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        levels = (values[rows].astype(np.float64) - black) * (255 / (white - black))
        grey[rows] = np.nan_to_num(levels).round().clip(0, 255)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _display_range(values: NDArray[np.generic], finite: NDArray[np.bool_]) -> tuple[float, float]:
    """Files rarely say how many of their bits they use, so the values decide."""
    if not finite.any():
        return 0, 1
    known = values if finite.all() else values[finite]
    low, high = float(known.min()), float(known.max())
    scales = (1, 255) if values.dtype.kind == "f" else (255, 1023, 4095, 16383, 65535)
    for white in scales:
        if low >= 0 and white / 4 < high <= white:
            return 0, white
    if values.dtype.kind != "f" or low == high:  # counts start at 0; kelvins and metres need not
        low = min(low, 0)
    return low, high if high > low else low + 1
