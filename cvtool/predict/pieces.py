"""What the methods that give each pixel to one object share: from pieces of foreground to records."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from cvtool.masks import Patch
from cvtool.media.frame import Frame, Size
from cvtool.predict.tiling import dense_size
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Object, Record

Flags = NDArray[np.bool_]
Ids = NDArray[np.int32]


class Numbered(NamedTuple):
    """Three (H, W) maps."""

    ids: Ids
    """Objects from 1; numbers may be skipped."""
    winners: NDArray[np.integer]
    """The likeliest class, counted from 1."""
    certainty: NDArray[np.float16]


class NumberedInstances(TrainedPredictor):
    @abstractmethod
    def _numbered(self, frame: Frame) -> Numbered:
        """At the frame's own size."""

    def seen_size(self, frame: Frame) -> Size:
        return dense_size(frame.size, self.size)

    def _least_area(self, frame: Frame) -> float:
        return self.spec.least_area * (min(frame.size) / min(self.seen_size(frame))) ** 2

    def _fill(self, record: Record, frame: Frame) -> None:
        ids, winners, certainty = self._numbered(frame)
        classes, least_area = list(self.classes.items()), self._least_area(frame)
        record.objects = []
        for number, window in enumerate(ndimage.find_objects(ids), 1):
            if window is None:
                continue
            patch = Patch(ids[window] == number, window[1].start, window[0].start)
            class_id, label = classes[np.bincount(winners[window][patch.inside]).argmax() - 1]
            score = round(float(certainty[window][patch.inside].mean(dtype=float)), 5)
            if patch.inside.sum() >= least_area and self._wanted(label, score):
                mask = patch.encode(ids.shape)
                record.objects.append(
                    Object(label=label, class_id=class_id, score=score, box=patch.float_box, mask=mask)
                )
        record.objects.sort(key=lambda found: -(found.score or 0))


def separate(foreground: Flags, boundary: Flags, least_area: float) -> Ids:
    """Numbers the objects from 1. Every foreground pixel gets the number of the nearest core."""
    cores, _ = ndimage.label(foreground & ~boundary)
    return grown(cores, np.bincount(cores.ravel()) >= least_area / 2, foreground)


def grown(pieces: Ids, is_core: Flags, foreground: Flags) -> Ids:
    """Numbers from 1 the pieces that `is_core` picks, and lets them spread over the other foreground."""
    is_core = np.append(False, is_core[1:])
    ids = np.pad((is_core.cumsum(dtype=np.int32) * is_core)[pieces], 1)
    flat, row = ids.ravel(), ids.shape[1]
    waiting = np.flatnonzero(np.pad(foreground, 1) & (ids == 0))
    while len(waiting):
        reached = np.max([flat[waiting + step] for step in (-row, -1, 1, row)], axis=0)
        if not reached.any():
            break
        flat[waiting] = reached
        waiting = waiting[reached == 0]
    numbered: Ids = ids[1:-1, 1:-1]
    if len(waiting):  # objects so thin that they are all boundary
        rest, _ = ndimage.label(foreground & (numbered == 0))
        numbered[rest > 0] = rest[rest > 0] + is_core.sum()
    return numbered


def joined(ids: Ids, pairs: Ids) -> Ids:
    """With one number for the objects that (2, N) `pairs` link, directly or not. 0 stays 0."""
    count = max(ids.max(), pairs.max(initial=0)) + 1
    links = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    groups: Ids = sparse.csgraph.connected_components(links, directed=False)[1]
    return groups[ids]
