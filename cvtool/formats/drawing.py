"""Draws a record on its picture, with strokes and text in proportion to the picture's size."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cvtool.formats.palette import class_colour, ink_on
from cvtool.formats.text import printable
from cvtool.media.frame import Pixels
from cvtool.records import Box, Object, Record, Segment

_SMALLEST_TEXT = 11


def draw_record(pixels: Pixels, record: Record) -> Pixels:
    if not record.findings:
        return pixels
    picture = Image.fromarray(pixels)
    canvas = _Canvas(picture)
    for found in reversed(record.objects or []):  # the best end up on top
        canvas.outline(found)
    canvas.captions([(found, found.box) for found in record.objects or []])
    return np.array(picture)


class _Canvas:
    def __init__(self, picture: Image.Image) -> None:
        self._draw = ImageDraw.Draw(picture)
        self._width, self._height = picture.size
        extent = (picture.width * picture.height) ** 0.5
        self._stroke = max(1, round(extent / 300))
        self._text_size = max(_SMALLEST_TEXT, round(extent / 45))

    def outline(self, found: Object) -> None:
        self._draw.rectangle(found.box, outline=class_colour(found.label), width=self._stroke)

    def captions(self, anchored: list[tuple[Object | Segment, Box]]) -> None:
        """Writes each name at its box, where it covers no earlier name if there is such a place."""
        font = _font(self._text_size)
        margin = self._text_size / 5
        height = self._text_size + 1.5 * margin
        placed: list[Box] = []
        texts = [_caption(finding) for finding, _ in anchored]
        for text, (_, (left, top, _, bottom)) in zip(texts, anchored, strict=True):
            width = font.getlength(text) + 2 * margin
            left = max(0, min(left, self._width - width))
            tops = [
                max(0, min(y, self._height - height)) for y in (top - height, top, bottom - height, bottom)
            ]
            spots = [(left, y, left + width, y + height) for y in tops]
            placed.append(min(spots, key=lambda spot: sum(_overlap(spot, other) for other in placed)))
        for text, (finding, _), spot in reversed(list(zip(texts, anchored, placed, strict=True))):
            colour = class_colour(finding.label)
            self._draw.rectangle(spot, fill=colour)
            self._draw.text((spot[0] + margin, spot[1] + height / 2), text, ink_on(colour), font, anchor="lm")


def _caption(finding: Object | Segment) -> str:
    return printable(finding.label) + ("" if finding.score is None else f" {finding.score:.2f}")


def _overlap(a: Box, b: Box) -> float:
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
