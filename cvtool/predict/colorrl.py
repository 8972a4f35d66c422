"""Touching objects by ColorRL: the connected pieces of each colour."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, special

from cvtool.media.frame import Frame, Pixels, Size, with_short_side
from cvtool.predict.pieces import Flags, Ids, Numbered, NumberedInstances, grown, joined
from cvtool.predict.stitching import stitched
from cvtool.predict.tiling import padded, tiles_along
from cvtool.predict.upsampling import Floats, nearest_resized

Colours = NDArray[np.uint8]

# Between two pieces' mean chances of a 1, as points with an axis per step. One firm bit makes it 1.
_LEAST_CONTRAST = 0.7


class ColouredInstances(NumberedInstances):
    def seen_size(self, frame: Frame) -> Size:
        size = super().seen_size(frame)
        return size if self.request.size else scaled(size, self.spec.options["scale"])

    def _numbered(self, frame: Frame) -> Numbered:
        seen = self.seen_size(frame)
        numbered = stitched(frame.pixels(seen), self._number_tile, self.spec.fixed_side)
        return numbered if seen == frame.size else _resized(numbered, frame.size)

    def step_by_step(self, tile: Pixels) -> tuple[list[Colours], Ids]:
        """For a picture no larger than a tile: its colours after each step, and its objects."""
        logits, _ = self._run(tile, *(tiles_along(side, self.spec.fixed_side)[1] for side in tile.shape[:2]))
        colours = [colours_of(logits[: step + 1]) for step in range(len(logits))]
        return colours, objects_of(logits, self.spec.least_area)

    def _number_tile(self, tile: Pixels, height: int, width: int) -> Numbered:
        logits, classes = self._run(tile, height, width)
        winners, certainty = (
            np.ones(tile.shape[:2], np.min_scalar_type(len(classes))),
            special.expit(logits[0]),
        )
        if len(classes) > 1:
            winners += classes.argmax(0).astype(winners.dtype)
            certainty *= special.softmax(classes, axis=0).max(0)
        return Numbered(objects_of(logits, self.spec.least_area), winners, certainty.astype(np.float16))

    def _run(self, tile: Pixels, height: int, width: int) -> list[Floats]:
        return [
            planes[:, : len(tile), : tile.shape[1]] for planes in self.network(padded(tile, height, width))
        ]


def scaled(size: Size, scale: float) -> Size:
    return with_short_side(size, math.ceil(min(size) * scale))


def colours_of(logits: Floats) -> Colours:
    """Σ bit·2^t over (T, H, W) logits; 0 wherever step 0 chose the background."""
    colours = np.zeros(logits.shape[1:], np.uint8)
    for step, plane in enumerate(logits):
        colours |= (plane > 0).view(np.uint8) << step
    return colours * (colours & 1)


def objects_of(logits: Floats, least_area: float) -> Ids:
    """The steps never draw a border in quite the same place; the slivers between go to their neighbours.

    An object that could not settle on a bit falls into pieces that only just differ. Those are joined.
    """
    colours = colours_of(logits)
    pieces = _pieces(colours)
    inner_areas = np.bincount(pieces[~_borders(colours)], minlength=pieces.max() + 1)
    pieces = grown(pieces, inner_areas >= max(1, least_area / 2), colours > 0)
    is_inside = pieces > 0
    owners = pieces[is_inside]
    if not len(owners):
        return pieces
    sums = [np.bincount(owners, special.expit(plane[is_inside])) for plane in logits[1:]]
    chances = np.array(sums) / np.bincount(owners).clip(1)
    pairs = _neighbours(pieces)
    contrast = np.linalg.norm(chances[:, pairs[0]] - chances[:, pairs[1]], axis=0)
    return joined(pieces, pairs[:, contrast < _LEAST_CONTRAST])


def _pieces(colours: Colours) -> Ids:
    """Those of all colours in one pass, on a grid that also has a place between each two pixels."""
    grid = np.zeros([2 * side - 1 for side in colours.shape], bool)
    grid[::2, ::2] = is_coloured = colours > 0
    grid[1::2, ::2] = is_coloured[1:] & (colours[1:] == colours[:-1])
    grid[::2, 1::2] = is_coloured[:, 1:] & (colours[:, 1:] == colours[:, :-1])
    pieces: Ids = ndimage.label(grid)[0][::2, ::2]
    return pieces


def _differs_from_next_row(values: NDArray[np.integer]) -> Flags:
    differs: Flags = (values[:-1] != values[1:]) & (values[:-1] > 0) & (values[1:] > 0)
    return differs


def _borders(colours: Colours) -> Flags:
    borders = np.zeros(colours.shape, bool)
    for rows, marks in ((colours, borders), (colours.T, borders.T)):
        differs = _differs_from_next_row(rows)
        marks[:-1] |= differs
        marks[1:] |= differs
    return borders


def _neighbours(pieces: Ids) -> Ids:
    """(2, N): the pieces on either side of each pixel edge that parts two."""
    pairs = []
    for rows in (pieces, pieces.T):
        differs = _differs_from_next_row(rows)
        pairs.append([rows[:-1][differs], rows[1:][differs]])
    return np.concatenate(pairs, 1)


def _resized(numbered: Numbered, size: Size) -> Numbered:
    """The foreground's outline is interpolated, so that it shows no steps."""
    ids = numbered.ids
    outline = Image.fromarray((ids > 0) * np.uint8(255)).resize(size, Image.Resampling.BILINEAR)
    widened = numbered._replace(ids=np.where(ids > 0, ids, ndimage.maximum_filter(ids, 3)))
    resized = Numbered._make(nearest_resized(plane, size) for plane in widened)
    resized.ids[np.asarray(outline) < 128] = 0
    return resized
