"""From a network's coarse maps to the pixels of a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.backends.gpu_network import GpuNetwork
from cvtool.backends.network import Network
from cvtool.media.frame import Size

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Winners = NDArray[np.unsignedinteger]


@dataclass(frozen=True)
class Band:
    """The logits for some whole rows of a picture."""

    values: Floats
    """(outputs, rows, columns), coarser than the picture."""
    region: tuple[float, float, float, float]
    """The part of `values` that the rows cover; the rest is padding or context."""
    size: Size
    """Of the rows, in the picture's pixels."""
    network: Network | None = None
    """If it is on a GPU, so is the work of `winners`."""

    def full_size(self, plane: Floats) -> Floats:
        """One of `values`, or anything of that shape, at every pixel of the rows."""
        return np.asarray(Image.fromarray(plane).resize(self.size, Image.Resampling.BILINEAR, self.region))

    def winners(self, outputs: int) -> Winners:
        """The highest of the first `outputs` at each pixel.

        Among four cells that agree, interpolation agrees too, so only pixels near an edge are computed.
        """
        coarse = self.values[:outputs]
        if isinstance(self.network, GpuNetwork):
            decided = self.network.upsample_and_decide(coarse, self.region, self.size, None)
            return decided.astype(np.min_scalar_type(outputs), copy=False)
        left, top, right, bottom = self.region
        above, below, down = between(top, bottom, self.size[1], coarse.shape[1])
        before, after, across = between(left, right, self.size[0], coarse.shape[2])
        best = _highest(coarse)
        framed = np.pad(best, (0, 1), "edge")
        is_edge = (best != framed[1:, :-1]) | (best != framed[:-1, 1:]) | (best != framed[1:, 1:])
        winners = best.take(above, 0).take(before, 1)
        rows, columns = divmod(np.flatnonzero(is_edge.take(above, 0).take(before, 1)), self.size[0])
        flat, mixed = coarse.reshape(outputs, -1), np.zeros((outputs, len(rows)), np.float32)
        for row, row_share in ((above, 1 - down), (below, down)):
            for column, share in ((before, 1 - across), (after, across)):
                cells = row[rows] * coarse.shape[2] + column[columns]
                mixed += flat.take(cells, 1) * (row_share[rows] * share[columns])
        winners[rows, columns] = _highest(mixed)
        return winners


def between(start: float, end: float, pixels: int, cells: int) -> tuple[Indices, Indices, Floats]:
    """For pixels from `start` to `end`: the cell before each, the one after, and the latter's share."""
    places = (start + (np.arange(pixels) + 0.5) * (end - start) / pixels - 0.5).clip(0, cells - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, cells - 1), (places - before).astype(np.float32)


def _highest(planes: Floats) -> Winners:
    """`argmax(0)`, which numpy computes several times slower."""
    ranks = np.arange(len(planes), dtype=np.min_scalar_type(len(planes))).reshape(
        -1, *[1] * (planes.ndim - 1)
    )
    highest: Winners = ((planes == planes.max(0)) * ranks).max(0)
    return highest


def nearest_resized(plane: NDArray[Any], size: Size) -> NDArray[Any]:
    """For maps of numbers that must not blend."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(size[::-1], plane.shape[:2], strict=True)
    )
    resized: NDArray[Any] = plane.take(rows, 0).take(columns, 1)
    return resized
