"""Numbers the objects of a picture of any size tile by tile, and joins those that a seam runs through."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from scipy import sparse

from cvtool.media.frame import Pixels
from cvtool.predict.pieces import Ids, Numbered, joined
from cvtool.predict.tiling import tiles_along

TileNumberer = Callable[[Pixels, int, int], Numbered]
"""Takes a tile, and the height and width to pad it to for the network."""


def stitched(pixels: Pixels, number: TileNumberer, fixed_side: int | None = None) -> Numbered:
    """Each tile has its say up to the middle of its overlaps, where both sides have the most context."""
    (tops, height), (lefts, width) = (tiles_along(length, fixed_side) for length in pixels.shape[:2])
    if len(tops) == len(lefts) == 1:
        return number(pixels, height, width)
    whole, links, count = None, [], 0
    latest: dict[int, Ids] = {}  # the last tile of each column
    for (top, rows), (left, columns) in product(_with_shares(tops, height), _with_shares(lefts, width)):
        window = slice(top, top + height), slice(left, left + width)
        tile = number(pixels[window], height, width)
        tile.ids[tile.ids > 0] += count
        count = max(count, tile.ids.max())
        if top:
            links.append(_same_objects(latest[left][tops[1] :], tile.ids, rows.start, columns))
        if left:
            before = latest[left - lefts[1]].T
            links.append(_same_objects(before[lefts[1] :], tile.ids.T, columns.start, rows))
        latest[left] = tile.ids
        whole = whole or Numbered._make(np.zeros(pixels.shape[:2], plane.dtype) for plane in tile)
        for field in range(len(tile)):
            whole[field][window][rows, columns] = tile[field][rows, columns]
    assert whole
    return whole._replace(ids=joined(whole.ids, np.concatenate(links, 1)))


def _with_shares(starts: list[int], side: int) -> list[tuple[int, slice]]:
    """Each tile's start along one axis, and the part of the tile that lies between its seams."""
    seams = [
        0,
        *((start + side + following) // 2 for start, following in pairwise(starts)),
        starts[-1] + side,
    ]
    return [
        (start, slice(before - start, after - start))
        for start, (before, after) in zip(starts, pairwise(seams), strict=True)
    ]


def _same_objects(earlier: Ids, later: Ids, seam: int, along: slice) -> Ids:
    """The (2, N) pairs that meet at that stretch of row `seam`, and share most of the smaller one.

    Both maps start where their tiles begin to overlap.
    """
    later = later[: len(earlier)]
    pairs: Ids = np.unique(np.stack([earlier[seam - 1, along], later[seam, along]]), axis=1)
    shared = sparse.csr_array((np.ones(earlier.size, np.int32), (earlier.ravel(), later.ravel())))
    smaller = np.minimum(shared.sum(1)[pairs[0]], shared.sum(0)[pairs[1]])
    return pairs[:, pairs.all(0) & (2 * shared[tuple(pairs)] > smaller)]
