"""Merges what overlapping windows of one picture found, so that each object is reported once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from cvtool.masks import united
from cvtool.media.frame import Size
from cvtool.predict.overlaps import Boxes, areas, as_box, boxes_of, intersections, ious
from cvtool.predict.suppression import without_repeats
from cvtool.records import Object
from cvtool.regions import mask_iou

Window = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the picture."""

# A box this near the edge of its tile, as a share of the tile's side, may go on beyond it.
_EDGE = 0.005
_SAME_IOU = 0.5
_REPEAT_IOU = 0.45
# Two windows may also disagree on what an object is.
_SAME_IOU_ACROSS_CLASSES = 0.8


@dataclass(frozen=True)
class View:
    """What one window found, in the coordinates of the picture."""

    window: Window
    objects: list[Object]


@dataclass(eq=False)
class _Sighting:
    found: Object
    view: int
    is_cut: bool
    is_covered: bool
    """Whether the whole of its box lies well inside some other tile."""

    @property
    def score(self) -> float:
        return self.found.score or 0


def merged(whole: View, tiles: Sequence[View]) -> list[Object]:
    """Best first."""
    views = [whole, *tiles]
    windows = np.array([view.window for view in views], float)
    boxes = [boxes_of(view.objects) for view in views]
    insides = _insides(windows, whole.window[2:])
    sightings: list[list[_Sighting]] = []
    links: list[tuple[float, _Sighting, _Sighting]] = []
    for number, view in enumerate(views):
        if not view.objects:
            sightings.append([])
            continue
        neighbours = np.flatnonzero(areas(intersections(windows[number], windows)))
        is_cut = ~_lie_in(boxes[number], insides[number])
        is_covered = np.zeros(len(view.objects), bool)
        for other in neighbours[(neighbours != number) & (neighbours != 0)]:
            is_covered |= _lie_in(boxes[number], insides[other])
        flags = zip(view.objects, is_cut.tolist(), is_covered.tolist(), strict=True)
        sightings.append([_Sighting(found, number, *both) for found, *both in flags])
        for other in neighbours[neighbours < number]:
            shared = intersections(windows[number], windows[other])
            links += _links(sightings[number], sightings[other], boxes[number], boxes[other], shared)
    groups = _groups([each for some in sightings for each in some], links)
    reported = sorted(filter(None, map(_report, groups)), key=lambda found: -(found.score or 0))
    return without_repeats(reported, _REPEAT_IOU, _are_one)  # each look is a chance to see one thing twice


def _insides(windows: Boxes, size: Size) -> Boxes:
    """The part of each window in which a box is surely whole. The picture's own edge cuts nothing."""
    inwards = np.array([1, 1, -1, -1])
    margins = _EDGE * np.tile(windows[:, 2:] - windows[:, :2], 2)
    insides: Boxes = windows + inwards * np.where(windows == (0, 0, *size), -np.inf, margins)
    return insides


def _lie_in(boxes: Boxes, window: Boxes) -> NDArray[np.bool_]:
    return np.asarray((intersections(boxes, window) == boxes).all(1))


def _links(
    ours: list[_Sighting], theirs: list[_Sighting], our_boxes: Boxes, their_boxes: Boxes, shared: Boxes
) -> Iterator[tuple[float, _Sighting, _Sighting]]:
    """Pairs that may be one object, and how well they agree. Only what both windows see is compared."""
    first, second = intersections(our_boxes, shared), intersections(their_boxes, shared)
    rows, columns = np.flatnonzero(areas(first)), np.flatnonzero(areas(second))
    table = ious(first[rows, None], second[columns])
    for row, column in np.argwhere(table >= _SAME_IOU):
        one, other, fit = ours[rows[row]], theirs[columns[column]], float(table[row, column])
        if one.found.label == other.found.label:
            yield 1 + fit * min(one.score, other.score), one, other
        elif fit >= _SAME_IOU_ACROSS_CLASSES:
            yield fit * min(one.score, other.score), one, other


def _groups(
    sightings: list[_Sighting], links: list[tuple[float, _Sighting, _Sighting]]
) -> list[list[_Sighting]]:
    """Best links first. What one window saw as two objects stays two."""
    group_of = {each: [each] for each in sightings}
    for _, one, other in sorted(links, key=lambda link: -link[0]):
        ours, theirs = group_of[one], group_of[other]
        if {each.view for each in ours}.isdisjoint(each.view for each in theirs):
            ours += theirs
            group_of.update(dict.fromkeys(theirs, ours))
    return [group for each, group in group_of.items() if group[0] is each]


def _report(group: list[_Sighting]) -> Object | None:
    close = [each for each in group if each.view and not each.is_cut]
    if close:
        return max(close, key=lambda each: each.score).found
    if all(each.is_covered for each in group):  # a tile had a better look at that place, and saw nothing
        return None
    best = max(group, key=lambda each: each.score).found
    if distant := [each.found for each in group if not each.view]:
        return structs.replace(distant[0], label=best.label, class_id=best.class_id, score=best.score)
    pieces = boxes_of(each.found for each in group)
    box = as_box(np.concatenate([pieces[:, :2].min(0), pieces[:, 2:].max(0)]))
    masks = [each.found.mask for each in group if each.found.mask]
    return structs.replace(best, box=box, mask=united(masks) if masks else None)


def _are_one(found: Object, rival: Object) -> bool:
    if found.label != rival.label:
        return False
    return not (found.mask and rival.mask) or mask_iou(found.mask, rival.mask) > _REPEAT_IOU
