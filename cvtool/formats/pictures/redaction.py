"""Copies with every object found made unrecognisable. It errs on the side of hiding too much."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from cvtool.errors import InputError
from cvtool.formats.output import Output
from cvtool.formats.pictures.copies import CopyWriter
from cvtool.formats.writer import Result
from cvtool.masks import Patch, box_area, whole_pixels
from cvtool.media.frame import Frame, Size
from cvtool.media.source import Source
from cvtool.records import Box, ClassTable, Mask, Object, Record
from cvtool.regions import objects_in

# A region is widened by a share of the object's size plus a share of the picture's.
_OBJECT_MARGIN, _PICTURE_MARGIN = 0.05, 0.01
# A mask that fills less of its box than this has probably missed the object.
_LEAST_FILL = 0.2
# The blur keeps this many colours along an object's longer side, however large the object is.
_CELLS, _SMALLEST_CELL = 5, 12
# In a video, an object that the detector loses stays hidden where it was for this long.
_HOLD_SECONDS = 0.3


class RedactionWriter(CopyWriter):
    def __init__(self, output: Output, classes: ClassTable, style: str, shape: str = "mask") -> None:
        super().__init__(output, classes)
        self._style, self._shape = style, shape
        self._recent: list[tuple[float, Size, Object]] = []

    def write(self, source: Source, results: Iterator[Result]) -> None:
        self._recent = []
        super().write(source, _whole_or_nothing(results))

    def prepare(self, result: Result) -> None:
        if result.frame and result.frame.time is None:  # else it depends on the frames before it
            super().prepare(result)

    def render(self, record: Record, frame: Frame) -> Image.Image:
        picture = frame.picture_to_change()
        # Small objects first, so that a large one's coarser blur is not undone by them.
        for found in sorted(
            self._with_recently_lost(objects_in(record), frame), key=lambda found: box_area(found.box)
        ):
            region = hidden_region(found.box, found.mask if self._shape == "mask" else None, frame.size)
            if region.inside.size:
                cover = _blurred(picture.crop(region.box)) if self._style == "blur" else 0
                picture.paste(cover, region.box, Image.fromarray(region.inside))
        return picture

    def _with_recently_lost(self, objects: list[Object], frame: Frame) -> list[Object]:
        if frame.time is None:
            return objects
        lost = [
            (time, size, earlier)
            for time, size, earlier in self._recent
            if frame.time - time <= _HOLD_SECONDS and size == frame.size
            if not any(_is_same_place(earlier.box, found.box) for found in objects)
        ]
        self._recent = lost + [(frame.time, frame.size, found) for found in objects]
        return [found for _, _, found in self._recent]


def hidden_region(box: Box, mask: Mask | None, size: Size) -> Patch:
    left, top, right, bottom = whole_pixels(box, size)
    margin = round(_OBJECT_MARGIN * box_area(box) ** 0.5 + _PICTURE_MARGIN * max(size))
    patch = Patch.decode(mask) if mask else None
    if patch is None or np.count_nonzero(patch.inside) <= _LEAST_FILL * box_area(box):
        patch = Patch(np.ones((bottom - top, right - left), bool), left, top)
    return patch.dilated(max(1, margin), size)


def _blurred(picture: Image.Image) -> Image.Image:
    """Averages into a few cells, which discards the detail for good, and spreads them out again."""
    cell = max(_SMALLEST_CELL, max(picture.size) / _CELLS)
    cells = (max(1, round(picture.width / cell)), max(1, round(picture.height / cell)))
    return picture.resize(cells, Image.Resampling.BOX).resize(picture.size, Image.Resampling.BILINEAR)


def _whole_or_nothing(results: Iterator[Result]) -> Iterator[Result]:
    for position, result in enumerate(results):
        if position and result.record.error is not None:
            raise InputError("no copy is written of an input that failed")
        yield result


def _is_same_place(first: Box, second: Box) -> bool:
    """Not merely inside: a child in front of an adult is not hidden by the adult's mask."""
    shared = (
        max(first[0], second[0]),
        max(first[1], second[1]),
        min(first[2], second[2]),
        min(first[3], second[3]),
    )
    return box_area(shared) >= 0.7 * max(box_area(first), box_area(second))
