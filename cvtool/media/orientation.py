"""How a video's stored pictures must be turned to stand as a player shows them."""

from dataclasses import dataclass
from typing import Self, TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from cvtool.media.frame import Size

Element = TypeVar("Element", bound=np.generic)


@dataclass(frozen=True)
class Orientation:
    """A swap of the axes, then flips: any quarter turn, mirrored or not."""

    swap_axes: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self | None:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return None
        # The matrix shows the stored point (x, y) at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def size(self, size: Size) -> Size:
        """Stored size to upright size, or back."""
        return (size[1], size[0]) if self.swap_axes else size

    def upright(self, stored: NDArray[Element]) -> NDArray[Element]:
        """A view of the (rows, columns, …) array `stored`."""
        turned = stored.swapaxes(0, 1) if self.swap_axes else stored
        return turned[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
