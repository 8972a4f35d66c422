"""Objects for the frames between two runs of a model: carried along the vectors from both sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs
from PIL import Image

from cvtool.masks import Patch, whole_pixels
from cvtool.media.frame import Size
from cvtool.motion.field import Field
from cvtool.motion.shifts import box_shift
from cvtool.predict.overlaps import Boxes, areas, as_box, at_edge, best_pairs, boxes_of, ious
from cvtool.records import Box, Mask, Object

_SAME_IOU, _SURE_IOU = 0.4, 0.6
# Something that passes in front of a standing object drags its box along. It is known by its place.
_STANDING_IOU = 0.8
_RESTING_IOU = 0.85
# Two objects cross if they overlap by this much, and move against each other by this share of their size.
_CROSSING_IOU, _PASSING = 0.15, 0.15
# An object of which less than this share is left has gone out of the picture.
_LEAST_LEFT = 0.1


@dataclass(frozen=True)
class _Course:
    """One object's way from the first run's frame to the second's."""

    label: str
    first: Object | None
    last: Object | None
    boxes: Boxes
    """(frames, 4), those of both runs included."""
    is_sure: bool
    """Whether the vectors lead from `first` to `last` or, if only one run found it, leave it in place."""


class Bridge:
    def __init__(
        self, first: list[Object], last: list[Object], steps: Sequence[Sequence[Field]], size: Size
    ) -> None:
        """`steps` has the fields that lead up to each frame after the first run's, the second's included."""
        self._size = size
        self._length = len(steps)
        starts, ends = boxes_of(first), boxes_of(last)
        onward = [_path(box, steps, size, 1) for box in starts]
        alike = np.array([[a.label == b.label for b in last] for a in first]).reshape(len(first), len(last))
        carried = ious(np.array([path[-1] for path in onward]).reshape(-1, 1, 4), ends)
        standing = ious(starts[:, None], ends)
        fits = np.maximum(carried, _SAME_IOU * (standing >= _STANDING_IOU)) * alike
        partners = best_pairs(fits, _SAME_IOU)
        shares = np.linspace(0, 1, len(steps) + 1)[:, None]
        self._courses = []
        for one, (found, path) in enumerate(zip(first, onward, strict=True)):
            other = partners.get(one)
            if other is None:
                self._courses.append(_Course(found.label, found, None, path, _rests(path, steps)))
                continue
            path = path if carried[one, other] >= standing[one, other] else path[:1]
            path = path + shares * (ends[other] - path[-1])  # what the vectors missed is spread evenly
            self._courses.append(
                _Course(found.label, found, last[other], path, carried[one, other] > _SURE_IOU)
            )
        for other in sorted({*range(len(last))} - {*partners.values()}):
            path = _path(ends[other], steps, size, -1)
            self._courses.append(_Course(last[other].label, None, last[other], path, _rests(path, steps)))

    @property
    def doubt(self) -> float:
        """The share of the objects that are not sure, or cross another of their class."""
        if not self._courses:
            return 0
        paths = np.array([course.boxes for course in self._courses])
        labels = np.array([course.label for course in self._courses])
        changes, sides = paths[:, -1] - paths[:, 0], np.sqrt(areas(paths[:, 0]))
        passes = np.abs(changes[:, None] - changes).max(-1) > _PASSING * np.minimum.outer(sides, sides)
        ones, others = np.nonzero(passes & (labels[:, None] == labels))
        is_doubtful = np.array([not course.is_sure for course in self._courses])
        is_doubtful[ones[ious(paths[ones], paths[others]).max(1) > _CROSSING_IOU]] = True
        return float(is_doubtful.mean())

    def objects_at(self, step: int) -> list[Object]:
        """Best first, `step` frames after the first run. The nearer run says which there are."""
        objects = []
        for course in self._courses:
            found = course.first if 2 * step <= self._length else course.last
            box = course.boxes[step].clip(0, np.tile(self._size, 2))
            if found and areas(box) > _LEAST_LEFT * areas(np.array(found.box)):
                moved = as_box(box)
                mask = found.mask and _moved_mask(found.mask, found.box, moved, self._size)
                objects.append(structs.replace(found, box=moved, mask=mask))
        return sorted(objects, key=lambda found: -(found.score or 0))


def _path(box: Boxes, steps: Sequence[Sequence[Field]], size: Size, direction: int) -> Boxes:
    """In order of time. `box` is the first frame's or, if `direction` is -1, the last frame's."""
    is_free = ~at_edge(box, size)
    boxes = [box]
    for fields in steps[::direction]:
        for field in fields[::direction]:
            if (shift := box_shift(field, box)) is not None:
                box = box + direction * np.tile(shift, 2) * is_free
        boxes.append(box)
    return np.array(boxes[::direction])


def _rests(path: Boxes, steps: Sequence[Sequence[Field]]) -> bool:
    """What moves too fast for the encoder has no vectors, so its box stays in place too."""
    is_known = (box_shift(field, path[0]) is not None for fields in steps for field in fields)
    return bool(ious(path[0], path[-1]) > _RESTING_IOU) and all(is_known)


def _moved_mask(mask: Mask, start: Box, end: Box, size: Size) -> Mask:
    """Stretched from one box to the other; along an axis on which the picture cuts them off, only slid."""
    if start == end:
        return mask
    old, new = np.array(start), np.array(end)
    is_cut = at_edge(old, size) | at_edge(new, size)
    scale = np.where(is_cut[:2] | is_cut[2:], 1, (old[2:] - old[:2]) / np.maximum(new[2:] - new[:2], 1))
    offset = np.where(is_cut[:2], old[2:] - scale * new[2:], old[:2] - scale * new[:2])
    patch = Patch.decode(mask)
    reach = (patch.box - np.tile(offset, 2)) / np.tile(np.maximum(scale, 1e-3), 2)
    left, top, right, bottom = whole_pixels(as_box(reach), size)
    if not patch.inside.size or right == left or bottom == top:
        return Patch(np.zeros((0, 0), bool)).encode(mask.size)
    x, y = offset + scale * (left, top) - (patch.left, patch.top)
    inside = Image.fromarray(patch.inside.astype(np.uint8)).transform(
        (right - left, bottom - top), Image.Transform.AFFINE, (scale[0], 0, x, 0, scale[1], y)
    )
    return Patch(np.asarray(inside) > 0, left, top).encode(mask.size)
