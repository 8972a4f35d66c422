"""A frame's brightness, which is all that motion is measured on."""

from typing import cast

import av
import numpy as np
from numpy.typing import NDArray

Luma = NDArray[np.uint8]
"""(rows, columns), as stored."""


def luma(frame: av.VideoFrame) -> Luma:
    """A view of the decoder's own memory, for the usual 8-bit formats."""
    format = frame.format
    if not (format.is_planar and format.name.startswith("yuv") and format.components[0].bits == 8):
        return cast(Luma, frame.to_ndarray(format="gray", threads=1))
    plane = frame.planes[0]
    return np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[:, : frame.width]
