"""Touching objects by the boundary method: foreground minus boundaries, in pieces, grown back."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from cvtool.masks import Patch
from cvtool.media.frame import Frame
from cvtool.predict.tiling import Band, bands_of
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Object, Record

Flags = NDArray[np.bool_]

# Generous: one gap in a boundary merges two objects, while too wide a boundary is grown over again.
_BOUNDARY_LOGIT = -1.0


class BoundaryInstances(TrainedPredictor):
    """Objects are told apart after the tiles are joined, so none is cut in two."""

    def _fill(self, record: Record, frame: Frame) -> None:
        bands = bands_of(frame, self.network, self.size, self.spec.fixed_side)
        winners, certainty, boundary = map(np.concatenate, zip(*map(_reduced, bands), strict=True))
        least_area = self.spec.least_area * (min(frame.size) / self.size if self.size else 1) ** 2
        ids = separate(winners > 0, boundary, least_area)
        classes = list(self.classes.items())
        record.objects = []
        for number, (rows, columns) in enumerate(ndimage.find_objects(ids), 1):
            patch = Patch(ids[rows, columns] == number, columns.start, rows.start)
            output = int(np.bincount(winners[patch.window][patch.inside]).argmax())
            class_id, label = classes[output - 1]
            score = round(float(certainty[patch.window][patch.inside].mean(dtype=float)), 5)
            if patch.inside.sum() >= least_area and self._wanted(label, score):
                mask = patch.encode(ids.shape)
                record.objects.append(
                    Object(label=label, class_id=class_id, score=score, box=patch.box, mask=mask)
                )
        record.objects.sort(key=lambda found: -(found.score or 0))


def separate(foreground: Flags, boundary: Flags, least_area: float) -> NDArray[np.int32]:
    """Numbers the objects from 1. Every foreground pixel gets the number of the nearest core."""
    cores, _ = ndimage.label(foreground & ~boundary)
    is_core = np.bincount(cores.ravel()) >= least_area / 2
    is_core[0] = False
    ids = np.pad((is_core.cumsum(dtype=np.int32) * is_core)[cores], 1)
    flat, row = ids.ravel(), ids.shape[1]
    waiting = np.flatnonzero(np.pad(foreground, 1) & (ids == 0))
    while len(waiting):
        reached = np.max([flat[waiting + step] for step in (-row, -1, 1, row)], axis=0)
        if not reached.any():
            break
        flat[waiting] = reached
        waiting = waiting[reached == 0]
    numbered: NDArray[np.int32] = ids[1:-1, 1:-1]
    if len(waiting):  # objects so thin that they are all boundary
        rest, _ = ndimage.label(foreground & (numbered == 0))
        numbered[rest > 0] = rest[rest > 0] + is_core.sum()
    return numbered


def _reduced(band: Band) -> tuple[NDArray[np.integer], NDArray[np.float16], Flags]:
    """For each pixel: its likeliest class, how likely that is, and whether it is on a boundary."""
    classes, boundary = band.values[:-1], band.values[-1]
    certainty = band.full_size(special.softmax(classes, axis=0).max(0)).astype(np.float16)
    return band.winners(len(classes)), certainty, band.full_size(boundary) > _BOUNDARY_LOGIT
