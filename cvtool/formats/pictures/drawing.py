"""Draws a record on its picture, with strokes and text in proportion to the picture's size."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cvtool.formats.palette import Colour, class_colour, ink_on, numbered_colour
from cvtool.formats.text import printable
from cvtool.masks import Patch, area_of
from cvtool.media.frame import Size
from cvtool.records import Box, Finding, Record, track_of

_SMALLEST_TEXT = 11
_TINT = 100


def draw_record(picture: Image.Image, record: Record, captioned: bool = True) -> Image.Image:
    """Changes `picture`, and returns it."""
    canvas = _Canvas(picture)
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
    return picture


def _colour(finding: Finding) -> Colour:
    track = track_of(finding)
    return class_colour(finding.label) if track is None else numbered_colour(track)


def _caption(finding: Finding, is_carried: bool) -> list[str]:
    """The words of "car #3 0.98", or of "car #3 ~0.98" if the score is that of another frame."""
    track = track_of(finding)
    number = [] if track is None else [f" #{track}"]
    score = [] if finding.score is None else [f" {'~' * is_carried}{finding.score:.2f}"]
    return [printable(finding.label), *number, *score]


class _Canvas:
    def __init__(self, picture: Image.Image) -> None:
        self.picture = picture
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
        margin, height = round(self._text_size / 5), self.line_height
        texts = [
            [_word(word, self._text_size) for word in _caption(finding, is_carried)]
            for finding, _ in captions
        ]
        widths = [sum(word.advance for word in words) + 2 * margin for words in texts]
        spots = _spots([box for _, box in captions], widths, height, self.picture.size)
        for words, (finding, _), (left, top, right) in reversed(
            list(zip(texts, captions, spots, strict=True))
        ):
            colour = _colour(finding)
            self._draw.rectangle((left, top, right, top + height), fill=colour)
            pen, ink = left + margin, ink_on(colour)
            for word in words:
                self._draw.bitmap((pen + word.left, top + height // 2 + word.top), word.shape, ink)
                pen += word.advance


def _spots(boxes: list[Box], widths: list[int], height: int, size: Size) -> list[tuple[int, int, int]]:
    """The left, top and right of a line of text at each box."""
    spots: list[tuple[int, int, int]] = []
    by_line: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def covered(spot: tuple[int, int, int]) -> int:
        left, top, right = spot
        return sum(
            (min(right, end) - max(left, start)) * (height - abs(top - y))
            for line in range(top // height - 1, top // height + 2)
            for start, y, end in by_line[line]
            if start < right and left < end and abs(top - y) < height
        )

    for (left, top, _, bottom), width in zip(boxes, widths, strict=True):
        left = int(max(0, min(left, size[0] - width)))
        choices: list[tuple[int, int, tuple[int, int, int]]] = []
        for y in (top - height, top, bottom - height, bottom):
            spot = left, int(max(0, min(y, size[1] - height))), left + width
            choices.append((covered(spot), len(choices), spot))
            if not choices[-1][0]:
                break
        spots.append(spot := min(choices)[2])
        by_line[spot[1] // height].append(spot)
    return spots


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
