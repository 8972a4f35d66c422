"""A video's motion, frame by frame."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvtool.batch.inputs import Inputs
from cvtool.batch.segments import extract_in_order
from cvtool.cores import available_cores
from cvtool.errors import InputError, UsageError
from cvtool.formats.motion.writer import field_of, vectors_of
from cvtool.motion.extraction import Request
from cvtool.motion.grid import Grid, block_for
from cvtool.motion.records import MotionRecord, frame_record


@dataclass(frozen=True)
class FrameMotion:
    record: MotionRecord
    """What `mvextract` prints of the frame."""
    vectors: NDArray[np.int16]
    """(N, 10), as in `--to npz`."""
    grid: NDArray[np.float32] | None
    """(rows, columns, 2): dx and dy in pixels since the frame before, as in `--to grid`."""
    valid: NDArray[np.bool_] | None
    """(rows, columns): where `grid` is known."""


def read_motion(
    video: str | os.PathLike[str],
    *,
    cell: int | None = None,
    reencode: bool = False,
    threads: int | None = None,
) -> Generator[FrameMotion]:
    """`cell` asks for a grid. A damaged video raises InputError after its good frames."""
    if cell is not None and cell < 2:
        raise UsageError("a cell has at least 2 pixels a side")
    path, grid = os.fspath(video), None
    request = Request(mean=True, vectors=True, block=cell and block_for(cell), reencode=reencode)
    with closing(extract_in_order([Inputs().source(path)], request, threads or available_cores())) as videos:
        try:
            for frame in next(videos)[1]:
                grid = grid or (Grid(frame.size, cell) if cell else None)
                field = field_of(frame, grid) if grid else None
                cells = (field.motion, field.valid) if field else (None, None)
                yield FrameMotion(frame_record(path, frame), vectors_of(frame).rows, *cells)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
