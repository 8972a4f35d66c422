"""Draws a record on its picture, with strokes and text in proportion to the picture's size."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cvtool.formats.palette import Colour, class_colour, ink_on, numbered_colour
from cvtool.formats.text import printable
from cvtool.masks import Patch, area_of
from cvtool.media.frame import Pixels
from cvtool.records import Box, Finding, Record, track_of

_SMALLEST_TEXT = 11
_TINT = 100


def draw_record(pixels: Pixels, record: Record, captioned: bool = True) -> Pixels:
    if not record.findings:
        return pixels
    canvas = _Canvas(pixels)
    objects, segments = record.objects or [], record.segments or []
    captions: list[tuple[Finding, Box]] = [(found, found.box) for found in objects]
    for line, whole in enumerate(record.labels or []):
        top = (line + 1) * canvas.line_height
        captions.append((whole, (0, top, 0, top)))
    for segment in segments:
        patch = Patch.decode(segment.mask)
        canvas.tint(patch, _colour(segment))
        if patch.inside.size:
            captions.append((segment, _well_inside(patch)))
    masks = [(found.mask, _colour(found)) for found in objects if found.mask]
    for mask, colour in sorted(masks, key=lambda pair: -area_of(pair[0])):  # small ones end up on top
        canvas.tint(Patch.decode(mask), colour)
    for found in reversed(objects):  # the best end up on top
        canvas.outline(found.box, _colour(found), thin=found.mask is not None)
    canvas.write(captions if captioned else [], record.carried)
    return np.array(canvas.picture)


def _colour(finding: Finding) -> Colour:
    track = track_of(finding)
    return class_colour(finding.label) if track is None else numbered_colour(track)


def _caption(finding: Finding, is_carried: bool) -> str:
    """Such as "car #3 0.98", or "car #3 ~0.98" if the score is that of another frame."""
    track = track_of(finding)
    number = "" if track is None else f" #{track}"
    score = "" if finding.score is None else f" {'~' * is_carried}{finding.score:.2f}"
    return printable(finding.label) + number + score


class _Canvas:
    def __init__(self, pixels: Pixels) -> None:
        self.picture = Image.fromarray(pixels)
        self._draw = ImageDraw.Draw(self.picture)
        extent = (self.picture.width * self.picture.height) ** 0.5
        self._stroke = max(1, round(extent / 300))
        self._text_size = max(_SMALLEST_TEXT, round(extent / 45))
        self.line_height = round(1.3 * self._text_size)

    def outline(self, box: Box, colour: Colour, thin: bool) -> None:
        left, right = sorted(box[::2])
        top, bottom = sorted(box[1::2])
        self._draw.rectangle(
            (left, top, right, bottom), outline=colour, width=max(1, self._stroke // (1 + thin))
        )

    def tint(self, patch: Patch, colour: Colour) -> None:
        """A wash over the mask, and a solid line along its edge that parts touching objects."""
        if patch.inside.size:
            core = patch.eroded(self._stroke).inside
            opacity = patch.inside * np.uint8(255) - core * np.uint8(255 - _TINT)
            self.picture.paste(colour, patch.box, Image.fromarray(opacity))

    def write(self, captions: list[tuple[Finding, Box]], is_carried: bool) -> None:
        """Puts each name at its box, where it covers no earlier name if there is such a place."""
        font = _font(self._text_size)
        margin = self._text_size / 5
        height = self.line_height
        texts = [_caption(finding, is_carried) for finding, _ in captions]
        spots = np.zeros((len(captions), 4))
        for index, (_, (left, top, _, bottom)) in enumerate(captions):
            width = font.getlength(texts[index]) + 2 * margin
            left = max(0, min(left, self.picture.width - width))
            tops = np.minimum(
                [top - height, top, bottom - height, bottom], self.picture.height - height
            ).clip(0)
            choices = np.array([(left, y, left + width, y + height) for y in tops])[:, None]
            shared = np.minimum(choices[..., 2:], spots[:, 2:]) - np.maximum(choices[..., :2], spots[:, :2])
            spots[index] = choices[shared.clip(0).prod(2).sum(1).argmin(), 0]
        for text, (finding, _), spot in reversed(list(zip(texts, captions, spots.tolist(), strict=True))):
            colour = _colour(finding)
            self._draw.rectangle(spot, fill=colour)
            self._draw.text((spot[0] + margin, spot[1] + height / 2), text, ink_on(colour), font, anchor="lm")


def _well_inside(patch: Patch) -> Box:
    """A point in the mask, as a box: along its fullest row. Its centre might lie outside it."""
    row = int(patch.inside.sum(1).argmax())
    columns = np.flatnonzero(patch.inside[row])
    x, y = patch.left + int(columns[len(columns) // 4]), patch.top + row
    return x, y, x, y


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
