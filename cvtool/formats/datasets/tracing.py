"""The outlines of a mask, traced on its runs, in time that follows their length and not its area.

They are those of marching squares: through the middle of each pixel edge that parts inside from outside.
"""

import numpy as np
from numpy.typing import NDArray

from cvtool.masks import Runs, spans_of
from cvtool.records import Mask

Ring = NDArray[np.float64]
"""(N, 2) corners."""


def traced(mask: Mask) -> list[list[Ring]]:
    """For each separate part, its outer ring and then its holes. Pixels that only share a corner are apart.

    An "edge" is the top of a run, walked to the right, or its bottom, walked to the left. Tops are even.
    """
    columns, rows = _edges(mask)
    is_bottom = np.arange(len(rows)) % 2
    # On each line between two columns, the edges that touch it are joined in pairs from the top down.
    lines = np.concatenate([columns + 1 - is_bottom, columns + is_bottom])  # where they end; where they begin
    heights = 2 * rows - is_bottom
    pairs = np.argsort(2 * (mask.size[0] + 1) * lines + np.concatenate([heights, heights])).reshape(-1, 2)
    pairs.sort()
    following = np.empty(len(rows), int)
    following[pairs[:, 0]] = pairs[:, 1] - len(rows)

    # Each edge gives its middle, and the middles of the first and last pixel side on the way to the next.
    line, next_rows = lines[: len(rows)], rows[following]
    half = np.sign(next_rows - rows) / 2
    points = np.array([columns + 0.5, rows, line, rows + half, line, next_rows - half]).T.reshape(-1, 3, 2)
    is_kept = np.array([np.ones(len(rows), bool), half != 0, abs(next_rows - rows) > 1]).T

    return [
        [_corners(points[ring][is_kept[ring]]) for ring in map(np.array, rings)]
        for rings in _rings_by_part(following.tolist())
    ]


def _edges(mask: Mask) -> tuple[Runs, Runs]:
    """The column and row of the top and the bottom of each run, after parting those that span columns."""
    height = mask.size[0]
    edges = np.array(spans_of(mask)).T.ravel()
    meets = np.flatnonzero(edges[1:] == edges[:-1])  # other tools may leave an empty run between two
    if len(meets):
        edges = np.delete(edges, [*meets, *meets + 1])
    if (edges[::2] // height != (edges[1::2] - 1) // height).any():
        breaks = np.arange(0, edges[-1], height)
        crossed = breaks[(np.searchsorted(edges, breaks) % 2 == 1) & ~np.isin(breaks, edges)]
        edges = np.sort(np.concatenate([edges, crossed, crossed]))
    columns = (edges[::2] // height).repeat(2)
    return columns, edges - columns * height


def _rings_by_part(following: list[int]) -> list[list[list[int]]]:
    """A ring is first met at a top if it is an outer one; a hole at the bottom of a run of its part."""
    parts: list[list[list[int]]] = []
    part_of = [-1] * len(following)
    for edge in range(len(following)):
        if part_of[edge] < 0:
            if edge % 2 == 0:
                parts.append([])
            part, ring = part_of[edge - 1] if edge % 2 else len(parts) - 1, []
            while part_of[edge] < 0:
                ring.append(edge)
                part_of[edge], edge = part, following[edge]
            parts[part].append(ring)
    return parts


def _corners(ring: Ring) -> Ring:
    """Without the points that lie on a straight line."""
    closed = np.concatenate([ring[-1:], ring, ring[:1]])
    across, down = (closed[1:] - closed[:-1]).T
    corners: Ring = ring[across[:-1] * down[1:] != down[:-1] * across[1:]]
    return corners
