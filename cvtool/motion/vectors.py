"""The vectors that FFmpeg's decoders export, and which of them mean something."""

from dataclasses import dataclass
from typing import Literal, Self

import av
import numpy as np
from av.sidedata.motionvectors import MotionVectors
from numpy.typing import NDArray

COLUMNS = tuple("source w h src_x src_y dst_x dst_y motion_x motion_y motion_scale".split())
SOURCE, W, H, _, _, DST_X, DST_Y, MOTION_X, MOTION_Y, MOTION_SCALE = range(len(COLUMNS))
# FFmpeg works out every column in 16 bits. These are their places among the 20 such words of its
# AVMotionVector, which has a byte each for w and h.
_WORDS = np.array([0, 2, 2, 3, 4, 5, 6, 12, 14, 16])

EXPORTING_CODECS = frozenset({"h263", "h263p", "h264", "mpeg1video", "mpeg2video", "mpeg4"})
"""Any other decoder accepts the request for vectors, and silently gives none."""

EXPORT_OPTIONS = {"flags2": "+export_mvs"}
SKIP_PIXEL_OPTIONS = {"skip_loop_filter": "all"}
"""Leaves vectors as they are, and pixels unfit to look at."""

FrameType = Literal["I", "P", "B"]
# By FFmpeg's picture type. Its sprite and switching pictures count as what they are predicted like.
_FRAME_TYPES: dict[int, FrameType] = {2: "P", 3: "B", 4: "P", 6: "P", 7: "B"}


@dataclass(slots=True)
class Vectors:
    """One frame's vectors, as the codec stores them: not rotated, and over unknown distances in time."""

    type: FrameType
    rows: NDArray[np.int16]
    """(N, 10), by `COLUMNS`. A block coded without reference to another frame has no row."""
    is_informative: bool

    @classmethod
    def of(cls, frame: av.VideoFrame, codec: str) -> Self:
        exported = frame.side_data.get("MOTION_VECTORS")
        rows = np.empty((0, len(COLUMNS)), np.int16)
        if isinstance(exported, MotionVectors):
            rows = _rows_of(exported)
        type = _FRAME_TYPES.get(frame.pict_type, "I")
        # For a B-frame, MPEG-4's decoder exports a table that it never filled in.
        return cls(type, rows, len(rows) > 0 and (type != "B" or codec != "mpeg4"))

    def displacements(self) -> NDArray[np.float32]:
        """(N, 2): how far each block moves forward in time, between this frame and its reference."""
        rows = self.rows
        factor = rows[:, SOURCE].astype(np.float32) / rows[:, MOTION_SCALE]
        return (rows[:, MOTION_X : MOTION_Y + 1] * factor[:, None]).astype(np.float32, copy=False)

    def mean_length(self) -> float | None:
        """In pixels, weighted by area, over the blocks that have a vector."""
        if not self.is_informative:
            return None
        rows = self.rows
        x, y = rows[:, MOTION_X].astype(np.float32), rows[:, MOTION_Y].astype(np.float32)
        lengths = np.sqrt(x * x + y * y)
        areas = rows[:, W] * rows[:, H]
        if self.type == "B":
            # A block may have two rows, of which one is a false zero: the longer one stands for it.
            column, row = rows[:, DST_X] >> 3, rows[:, DST_Y].astype(np.intp) >> 3
            block = row * (int(column.max()) + 1) + column
            count = int(block.max()) + 1
            longest, block_areas = np.zeros(count, np.float32), np.zeros(count, np.int16)
            np.maximum.at(longest, block, lengths)
            block_areas[block] = areas
            lengths, areas = longest, block_areas
        return float((lengths * areas).sum()) / int(areas.sum()) / int(rows[0, MOTION_SCALE])


def _rows_of(exported: MotionVectors) -> NDArray[np.int16]:
    """Three times as fast as converting PyAV's structured array."""
    words = np.frombuffer(memoryview(exported), "<i2").reshape(len(exported), 20)
    rows, octets = words.take(_WORDS, axis=1), words.view(np.uint8)
    rows[:, W], rows[:, H] = octets[:, 4], octets[:, 5]
    return rows
