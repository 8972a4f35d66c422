"""Masks to and from COCO's run-length encoding, in time and memory that follow the object's size.

pycocotools goes through an array the size of the whole picture for every mask, and trusts its input.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cvtool.errors import InputError
from cvtool.records import Box, Mask

Runs = NDArray[np.int64]
"""Lengths of alternating runs of 0 and 1, down each column in turn, starting with 0."""

# In the text form, each character holds 5 bits of a number, and a flag that more of it follows.
_FIRST_CHARACTER, _BITS, _SIGN, _MORE = 48, 0x1F, 0x10, 0x20
_LONGEST_NUMBER = 7


@dataclass(frozen=True)
class Patch:
    """The part of a mask inside a rectangle; the rest is empty."""

    inside: NDArray[np.bool_]
    left: int = 0
    top: int = 0

    @property
    def window(self) -> tuple[slice, slice]:
        """Indexes the rectangle in an array of the whole picture."""
        height, width = self.inside.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def box(self) -> tuple[int, int, int, int]:
        rows, columns = self.window
        return columns.start, rows.start, columns.stop, rows.stop

    @property
    def float_box(self) -> Box:
        """As a record holds it, so that it reads back as it was written."""
        left, top, right, bottom = map(float, self.box)
        return left, top, right, bottom

    @classmethod
    def decode(cls, mask: Mask) -> Self:
        """The smallest patch that holds all of `mask`."""
        height = mask.size[0]
        starts, ends = spans_of(mask)
        if not len(starts):
            return cls(np.zeros((0, 0), bool))
        (first_column, first_row), (last_column, last_row) = divmod(starts, height), divmod(ends - 1, height)
        wraps = (first_column != last_column).any()
        top, bottom = (0, height) if wraps else (int(first_row.min()), int(last_row.max()) + 1)
        left, rows = int(first_column[0]), bottom - top
        columns = int(last_column[-1]) + 1 - left
        # Marks where a column changes, and carries each change down the rows, eight columns at a time.
        changes = np.zeros((rows + 1, columns + -columns % 8), np.uint8)
        changes[first_row - top, first_column - left] = 1
        changes[last_row + 1 - top, last_column - left] ^= 1
        if wraps:
            begun, ended = (
                np.bincount(each - left, minlength=columns).cumsum() for each in (first_column, last_column)
            )
            changes[0, 1:columns] ^= (begun > ended)[:-1]
        np.bitwise_xor.accumulate(changes.view(np.uint64), out=changes.view(np.uint64))
        return cls(changes[:-1, :columns].view(bool), left, top)

    def framed(self, margin: int, size: tuple[int, int]) -> "Patch":
        """The same mask with an empty border, as far as a picture of `size` (width, height) allows."""
        left, top, right, bottom = self.box
        before = min(margin, top), min(margin, left)
        after = min(margin, size[1] - bottom), min(margin, size[0] - right)
        inside = _padded(self.inside, before, after)
        return Patch(inside, left - before[1], top - before[0])

    def dilated(self, radius: int, size: tuple[int, int]) -> "Patch":
        """Grown by a square, inside a picture of `size` (width, height)."""
        framed = self.framed(radius, size)
        return Patch(_swept(np.logical_or, framed.inside, radius), framed.left, framed.top)

    def eroded(self, radius: int) -> "Patch":
        return Patch(_swept(np.logical_and, self.inside, radius), self.left, self.top)

    def encode(self, size: tuple[int, int]) -> Mask:
        """`size` is the height and width of the whole picture."""
        framed = _padded(self.inside, (1, 0), (1, 0))
        rows, columns = divmod(np.flatnonzero(framed[1:] != framed[:-1]), max(1, framed.shape[1]))
        edges, repeats = np.unique((columns + self.left) * size[0] + rows + self.top, return_counts=True)
        # A run that ends at the bottom of one column and starts at the top of the next is one run.
        edges = edges[(repeats == 1) & (edges < size[0] * size[1])]
        return from_runs(np.diff(edges, prepend=0, append=size[0] * size[1]), size)


def whole_pixels(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The pixels that `box` touches in a picture of `size` (width, height). May be empty."""
    left, top = (min(limit, max(0, math.floor(edge))) for edge, limit in zip(box[:2], size, strict=True))
    return left, top, max(left, min(size[0], math.ceil(box[2]))), max(top, min(size[1], math.ceil(box[3])))


def box_area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def paint_ids(masks: Sequence[Mask], ids: Sequence[int], canvas: NDArray[np.integer]) -> None:
    """Where masks overlap the smaller wins, as a tie lies on a person and a cup on a table."""
    for index in sorted(range(len(masks)), key=lambda index: (area_of(masks[index]), index), reverse=True):
        patch = Patch.decode(masks[index])
        np.copyto(canvas[patch.window], ids[index], casting="unsafe", where=patch.inside)


def united(masks: Sequence[Mask]) -> Mask:
    """The pixels that are in any of `masks`, which are of one size."""
    starts, ends = (np.sort(np.concatenate(edges)) for edges in zip(*map(spans_of, masks), strict=True))
    gaps = np.flatnonzero(starts[1:] > ends[:-1])
    edges = np.concatenate([starts[:1], np.column_stack([ends[gaps], starts[gaps + 1]]).ravel(), ends[-1:]])
    total = math.prod(masks[0].size)
    return from_runs(np.diff(edges[edges < total], prepend=0, append=total), masks[0].size)


def area_of(mask: Mask) -> int:
    return int(to_runs(mask)[1::2].sum())


def from_runs(runs: Runs, size: tuple[int, int]) -> Mask:
    numbers = runs.astype(np.int64)
    numbers[3:] -= runs[1:-2]  # neighbouring columns are alike, so differences are short
    shifted = numbers[:, None] >> 5 * np.arange(_LONGEST_NUMBER)
    more = shifted >> 5 != np.where(shifted & _SIGN, -1, 0)
    used = np.pad(more[:, :-1], ((0, 0), (1, 0)), constant_values=True)
    characters = (shifted & _BITS | more * _MORE)[used] + _FIRST_CHARACTER
    return Mask(size, characters.astype(np.uint8).tobytes().decode())


def to_runs(mask: Mask) -> Runs:
    """Raises InputError unless the runs cover the mask's size exactly."""
    characters = np.frombuffer(mask.counts.encode(), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    lasts = np.flatnonzero(characters & _MORE == 0)
    lengths = lasts - np.concatenate([[-1], lasts[:-1]])
    if not len(lasts) or lasts[-1] + 1 != len(characters) or lengths.max() > _LONGEST_NUMBER:
        raise InputError("a mask's counts are not a run-length encoding")
    firsts = lasts + 1 - lengths
    places = np.arange(len(characters)) - np.repeat(firsts, lengths)
    runs: Runs = np.add.reduceat((characters & _BITS) << 5 * places, firsts)
    runs -= (characters[lasts] & _SIGN != 0) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    if runs.min() < 0 or runs.sum() != mask.size[0] * mask.size[1]:
        raise InputError(f"a mask's counts do not add up to its size, {mask.size[1]}×{mask.size[0]}")
    return runs


def _padded(inside: NDArray[np.bool_], before: tuple[int, int], after: tuple[int, int]) -> NDArray[np.bool_]:
    """By (rows, columns). np.pad takes longer to begin than a small mask does to copy."""
    bottom, right = before[0] + inside.shape[0], before[1] + inside.shape[1]
    padded = np.zeros((bottom + after[0], right + after[1]), bool)
    padded[before[0] : bottom, before[1] : right] = inside
    return padded


def _swept(combine: np.ufunc, inside: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Combines the square around each pixel. Each step doubles the reach, so a wide one costs little more."""
    swept = _padded(inside, (radius, radius), (radius, radius))
    for _ in range(2):
        reach = 1
        while step := min(reach, 2 * radius + 1 - reach):
            swept = combine(swept[step:], swept[:-step])
            reach += step
        swept = swept.T
    return swept


def spans_of(mask: Mask) -> tuple[Runs, Runs]:
    """Where each run of 1s starts and ends, counting pixels down the columns."""
    edges = to_runs(mask).cumsum()
    ends = edges[1::2]
    starts = edges[::2][: len(ends)]
    return starts[ends > starts], ends[ends > starts]
