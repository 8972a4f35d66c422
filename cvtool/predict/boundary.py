"""Touching objects by the boundary method: foreground minus boundaries, in pieces, grown back."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cvtool.media.frame import Frame
from cvtool.predict.pieces import Flags, Numbered, NumberedInstances, separate
from cvtool.predict.tiling import bands_of
from cvtool.predict.upsampling import Band

# Generous: one gap in a boundary merges two objects, while too wide a boundary is grown over again.
BOUNDARY_LOGIT = -1.0


class BoundaryInstances(NumberedInstances):
    """Objects are told apart after the tiles are joined, so none is cut in two."""

    def _numbered(self, frame: Frame) -> Numbered:
        bands = bands_of(frame, self.network, self.size, self.spec.fixed_side)
        winners, certainty, boundary = map(np.concatenate, zip(*map(_reduced, bands), strict=True))
        return Numbered(separate(winners > 0, boundary, self._least_area(frame)), winners, certainty)


def _reduced(band: Band) -> tuple[NDArray[np.integer], NDArray[np.float16], Flags]:
    """For each pixel: its likeliest class, how likely that is, and whether it is on a boundary."""
    classes, boundary = band.values[:-1], band.values[-1]
    certainty = band.full_size(special.softmax(classes, axis=0).max(0)).astype(np.float16)
    return band.winners(len(classes)), certainty, band.full_size(boundary) > BOUNDARY_LOGIT
