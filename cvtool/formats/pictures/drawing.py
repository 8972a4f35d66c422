"""Draws a record on its picture, with strokes and text in proportion to the picture's size."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cvtool.formats.palette import Colour, class_colour, ink_on, numbered_colour
from cvtool.formats.text import printable
from cvtool.masks import Patch, box_area
from cvtool.records import Box, Finding, Record, track_of

_SMALLEST_TEXT = 11
_TINT = 100
# Captions shrink, step by step, until they cover no more than this share of the picture.
_CAPTIONED_SHARE, _SHRINKING = 0.2, 0.8
# Of the text's size.
_LINE_HEIGHT, _USUAL_LETTER_WIDTH, _STROKE = 1.3, 0.55, 0.15


def draw_record(picture: Image.Image, record: Record, captioned: bool = True) -> Image.Image:
    """Changes `picture`, and returns it."""
    canvas = _Canvas(
        picture, sum(len(word) for each in record.findings for word in _caption(each, record.carried))
    )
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
    for found in sorted(objects, key=lambda found: -box_area(found.box)):  # small ones end up on top
        if found.mask:
            canvas.tint(Patch.decode(found.mask), _colour(found))
    for found in reversed(objects):  # the best end up on top
        canvas.outline(found.box, _colour(found), thin=found.mask is not None)
    canvas.write(_each_class_first(captions) if captioned else [], record.carried)
    return picture


def _each_class_first(captions: list[tuple[Finding, Box]]) -> list[tuple[Finding, Box]]:
    """Where there is no room for all, one name is enough to tell what a colour means."""
    firsts = {finding.label: finding for finding, _ in reversed(captions)}
    return sorted(captions, key=lambda caption: caption[0] is not firsts[caption[0].label])


def _colour(finding: Finding) -> Colour:
    track = track_of(finding)
    return class_colour(finding.label) if track is None else numbered_colour(track)


def _caption(finding: Finding, is_carried: bool) -> list[str]:
    """The words of "car #3 0.98", or of "car #3 ~0.98" if the score is that of another frame."""
    track = track_of(finding)
    number = [] if track is None else [f" #{track}"]
    score = [] if finding.score is None else [f" {'~' * is_carried}{finding.score:.2f}"]
    return [printable(finding.label), *number, *score]


class _Spot(NamedTuple):
    """Of a line of text."""

    left: int
    top: int
    right: int


class _Canvas:
    def __init__(self, picture: Image.Image, letters: int) -> None:
        self.picture = picture
        self._draw = ImageDraw.Draw(self.picture)
        self._room = _CAPTIONED_SHARE * picture.width * picture.height
        size = (picture.width * picture.height) ** 0.5 / 45
        while size > _SMALLEST_TEXT and letters * _USUAL_LETTER_WIDTH * _LINE_HEIGHT * size**2 > self._room:
            size *= _SHRINKING
        self._stroke = max(1, round(_STROKE * size))
        self._text_size = max(_SMALLEST_TEXT, round(size))
        self.line_height = round(_LINE_HEIGHT * self._text_size)
        self._taken: defaultdict[int, list[_Spot]] = defaultdict(list)
        """By the line of text in which they begin."""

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
        """Puts each name at its box, unless it would cover another, for as long as there is room."""
        margin, height = round(self._text_size / 5), self.line_height
        for finding, box in captions:
            words = [_word(word, self._text_size) for word in _caption(finding, is_carried)]
            spot = self._free_spot(box, sum(word.advance for word in words) + 2 * margin)
            if spot is None:
                continue
            colour = _colour(finding)
            self._draw.rectangle((*spot, spot.top + height), fill=colour)
            pen, ink = spot.left + margin, ink_on(colour)
            for word in words:
                self._draw.bitmap((pen + word.left, spot.top + height // 2 + word.top), word.shape, ink)
                pen += word.advance
            self._taken[spot.top // height].append(spot)
            self._room -= (spot.right - spot.left) * height
            if self._room <= 0:
                return

    def _free_spot(self, box: Box, width: int) -> _Spot | None:
        """Above or below the box's top or bottom edge; for a point, also a few lines further down."""
        height, left = self.line_height, int(max(0, min(box[0], self.picture.width - width)))
        lower = (height, 2 * height) if box[1] == box[3] else (-height, 0)
        for y in (box[1] - height, box[1], box[3] + lower[0], box[3] + lower[1]):
            top = int(max(0, min(y, self.picture.height - height)))
            if not any(
                other.left < left + width and left < other.right and abs(top - other.top) < height
                for line in range(top // height - 1, top // height + 2)
                for other in self._taken[line]
            ):
                return _Spot(left, top, left + width)
        return None


def _well_inside(patch: Patch) -> Box:
    """A point in the mask, as a box: along its fullest row. Its centre might lie outside it."""
    row = int(patch.inside.sum(1).argmax())
    columns = np.flatnonzero(patch.inside[row])
    x, y = patch.left + int(columns[len(columns) // 4]), patch.top + row
    return x, y, x, y


class _Word(NamedTuple):
    shape: Image.Image
    left: int
    top: int
    """From the pen, which is halfway up the line."""
    advance: int


@lru_cache(maxsize=1024)
def _word(text: str, size: int) -> _Word:
    """Setting type is slow, and a run has few different names and scores."""
    font = _font(size)
    left, top, right, bottom = map(int, font.getbbox(text, anchor="lm"))
    shape = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(shape).text((-left, -top), text, 255, font, anchor="lm")
    return _Word(shape, left, top, round(font.getlength(text)))


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
