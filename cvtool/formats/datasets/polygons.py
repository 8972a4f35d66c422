"""Masks from polygons and back. Filling a traced outline gives exactly the pixels it came from."""

from collections.abc import Sequence

import numpy as np

from cvtool.errors import InputError
from cvtool.formats.datasets.tracing import Ring, traced
from cvtool.media.frame import check_size
from cvtool.records import Box, Mask, Polygon

_MOST_CORNERS_COMPARED = 200


def fill(polygons: Sequence[Polygon], width: int, height: int) -> Mask | None:
    """By COCO's rule, so that scores agree with COCO's. None if no polygon has three corners."""
    from pycocotools.mask import frPyObjects, merge

    polygons = [polygon for polygon in polygons if len(polygon) >= 6]
    if not polygons:
        return None
    check_size(width, height)
    reach = 10 * max(width, height)  # pycocotools needs memory for every step along the outline
    if any(len(polygon) % 2 or not -reach < min(polygon) <= max(polygon) < reach for polygon in polygons):
        raise InputError("a polygon has an odd count of numbers, or lies far outside its image")
    return Mask((height, width), merge(frPyObjects(polygons, height, width))["counts"].decode(), polygons)


def bounds(polygons: Sequence[Polygon]) -> Box:
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def outlines(mask: Mask) -> list[Polygon]:
    """One polygon for each separate part, which reaches its holes along cuts of no width."""
    if mask.polygons:
        return mask.polygons
    return [_joined(rings) for rings in traced(mask)]


def single_outline(mask: Mask) -> Polygon:
    """All parts as one polygon, for formats that allow no more. Empty if the mask is."""
    parts = outlines(mask)
    if len(parts) < 2:
        return parts[0] if parts else []
    return _joined([np.reshape(part, (-1, 2)) for part in parts])


def _joined(rings: Sequence[Ring]) -> Polygon:
    """Walks out to each further ring where it is near, around it, and back the same way."""
    path = rings[0]
    for ring in rings[1:]:
        path_step, ring_step = (len(points) // _MOST_CORNERS_COMPARED + 1 for points in (path, ring))
        distances = np.square(path[::path_step, None] - ring[None, ::ring_step]).sum(axis=2)
        leave, enter = np.unravel_index(distances.argmin(), distances.shape)
        leave, enter = leave * path_step, enter * ring_step
        path = np.concatenate([path[: leave + 1], ring[enter:], ring[: enter + 1], path[leave:]])
    polygon: Polygon = path.ravel().tolist()
    return polygon


def box_outline(box: Box) -> Polygon:
    """A box where only polygons may stand. The doubled last corner tells it from a rectangular mask."""
    left, top, right, bottom = box
    return [left, top, right, top, right, bottom, left, bottom, left, bottom]
