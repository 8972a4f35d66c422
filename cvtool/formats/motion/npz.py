"""One NumPy archive per video: of its vectors, or of its motion on a grid."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain

import numpy as np

from cvtool.formats.motion.archive import Archive, Growth
from cvtool.formats.motion.writer import MotionWriter, Settings, field_of, good_frames, vectors_of
from cvtool.formats.writer import Result
from cvtool.media.frame import Size
from cvtool.media.source import Source
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.grid import Accumulator, Grid, block_for
from cvtool.motion.vectors import COLUMNS


class ArchiveWriter(MotionWriter):
    @abstractmethod
    def fill(self, archive: Archive, size: Size, frames: Iterator[MotionFrame]) -> None:
        """`size` is that of the video's first frame."""

    def write(self, source: Source, results: Iterator[Result]) -> None:
        errors: list[str] = []
        frames = good_frames(results, errors.append)
        first = next(frames, None)
        if first is None:
            return
        size, growth = self.draft.restored(tuple[Size, dict[str, Growth]]) or (first.size, {})
        with (
            self.output.create_for(source, ".npz") as file,
            Archive(file, self.draft.folder, growth) as archive,
        ):
            self.draft.state = lambda: (size, archive.growth)
            archive.value("origin", first.motion.origin)
            archive.value("width", size[0])
            archive.value("height", size[1])
            self.fill(archive, size, _listed(archive, chain([first], frames)))
            if errors:  # so that the file does not pass for the whole video
                archive.value("error", errors[0])
            archive.finish()


def _listed(archive: Archive, frames: Iterator[MotionFrame]) -> Iterator[MotionFrame]:
    indices, times = archive.array("frames", np.int64), archive.array("times", np.float64)
    types = archive.array("types", "U1")
    for frame in frames:
        indices.append(frame.index)
        times.append(frame.time)
        types.append(frame.motion.type)
        yield frame


class VectorsWriter(ArchiveWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(vectors=True)

    def fill(self, archive: Archive, size: Size, frames: Iterator[MotionFrame]) -> None:
        vectors = archive.array("vectors", np.int16, (len(COLUMNS),))
        offsets = archive.array("offsets", np.int64)
        if not offsets.length:
            offsets.append(0)
        for frame in frames:
            vectors.extend(vectors_of(frame).rows)
            offsets.append(vectors.length)


class GridWriter(ArchiveWriter):
    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(block=block_for(settings.cell))

    def fill(self, archive: Archive, size: Size, frames: Iterator[MotionFrame]) -> None:
        grid, accumulate = Grid(size, self.settings.cell), self.settings.accumulate
        archive.value("cell", grid.cell)
        archive.value("unit", "pixels since the last key frame" if accumulate else "pixels per frame")
        motion = archive.array("motion", np.float32, (*grid.shape, 2))
        valid = archive.array("valid", bool, grid.shape)
        accumulator, state = Accumulator(), self.draft.state
        self.draft.state = lambda: state() if accumulator.is_empty else None  # as it is after a key frame
        for frame in frames:
            field = field_of(frame, grid)
            if accumulate:
                field = accumulator.add(field, is_key=frame.motion.type == "I")
            motion.append(field.motion)
            valid.append(field.valid)
