"""Runs a dense network on a picture of any size, in overlapping tiles when it is large."""

import math
from collections.abc import Iterator

import numpy as np

from cvtool.backends.gpu_network import run_holding
from cvtool.backends.network import Network
from cvtool.media.frame import Frame, Pixels, Size, check_size, with_short_side
from cvtool.predict.upsampling import Band, Floats

# Encoders halve a picture five times, so offsets are multiples of this; sides of half of it suffice.
GRID = 32
_TILE, _OVERLAP = 1024, 192


def dense_size(size: Size, short_side: int | None) -> Size:
    """Of a picture, as a dense network sees it."""
    seen = with_short_side(size, short_side) if short_side else size
    check_size(*seen)
    return seen


def bands_of(
    frame: Frame, network: Network, short_side: int | None, fixed_side: int | None, only_winners: bool = False
) -> Iterator[Band]:
    """From the top down, so that a large picture's logits are never all in memory.

    If `only_winners` are asked of them, the values of a single tile stay on the GPU.
    """
    seen = dense_size(frame.size, short_side)
    width, height = frame.size
    done = first = 0
    previous = None
    for strip, stride, is_last in run_tiled(network, frame.pixels(seen), fixed_side, only_winners):
        if previous is not None:  # the pixels between two strips need a row from each
            strip = np.concatenate([previous, strip], 1)
        rows, per_pixel = strip.shape[1], seen[1] / stride / height
        end = height if is_last else min(height, int((first + rows - 0.5) / per_pixel + 0.5))
        if end > done:
            top, bottom = max(0, done * per_pixel - first), min(rows, end * per_pixel - first)
            yield Band(strip, (0, top, seen[0] / stride, bottom), (width, end - done), network)
        done, first, previous = end, first + rows - 1, strip[:, -1:]


def run_tiled(
    network: Network, pixels: Pixels, fixed_side: int | None = None, may_hold: bool = False
) -> Iterator[tuple[Floats, int, bool]]:
    """Strips of logits, each with its stride and whether it is the last. Tiles fade into each other."""
    (tops, height), (lefts, width) = (tiles_along(length, fixed_side) for length in pixels.shape[:2])
    is_single = len(tops) == len(lefts) == 1
    unfinished = None
    for row, top in enumerate(tops):
        strip = None
        for column, left in enumerate(lefts):
            tile = padded(pixels[top : top + height, left : left + width], height, width)
            (logits,) = run_holding(network, tile, 0 if may_hold and is_single else None)
            stride = width // logits.shape[2]
            if is_single:
                yield logits, stride, True
                return
            if strip is None:
                strip = np.zeros((*logits.shape[:2], (lefts[-1] + width) // stride), np.float32)
                row_shares, column_shares = _shares(tops, height, stride), _shares(lefts, width, stride)
            strip[:, :, left // stride : (left + width) // stride] += logits * np.outer(
                row_shares[row], column_shares[column]
            )
        assert strip is not None
        if unfinished is not None:
            strip[:, : unfinished.shape[1]] += unfinished
        is_last = top == tops[-1]
        finished = (height if is_last else tops[1]) // stride
        unfinished = strip[:, finished:].copy()
        yield strip[:, :finished], stride, is_last


def padded(tile: Pixels, height: int, width: int) -> Pixels:
    return np.pad(tile, ((0, height - len(tile)), (0, width - tile.shape[1]), (0, 0)), "edge")


def tiles_along(length: int, fixed_side: int | None) -> tuple[list[int], int]:
    """Where the tiles start, and their side: as few as cover `length`, and no larger than need be."""
    longest, overlap = tile_limits(fixed_side)
    count = 1 if length <= longest else math.ceil((length - overlap) / ((longest - overlap) // GRID * GRID))
    side = fixed_side or max(2 * GRID, _on_grid((length + (count - 1) * overlap) / count, GRID // 2))
    step = _on_grid((length - side) / (count - 1)) if count > 1 else 0
    return [tile * step for tile in range(count)], side


def tile_limits(fixed_side: int | None) -> tuple[int, int]:
    """The longest side of a tile, and the least that two overlap."""
    longest = fixed_side or _TILE
    return longest, min(_OVERLAP, longest // 3)


def _on_grid(length: float, grid: int = GRID) -> int:
    return math.ceil(length / grid) * grid


def _shares(starts: list[int], side: int, stride: int) -> list[Floats]:
    """Each tile's weights along one axis. They add up to 1, and vanish where a tile lacks context."""
    cells = side // stride
    weights = np.minimum(np.arange(1, cells + 1), np.arange(cells, 0, -1)).astype(np.float32) ** 2
    total = np.zeros(starts[-1] // stride + cells, np.float32)
    for start in starts:
        total[start // stride :][:cells] += weights
    return [weights / total[start // stride :][:cells] for start in starts]
