"""The folder that mv-extractor's `extract_mvs` writes: an array per frame, and a list of frame types."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path, PurePath

import numpy as np

from cvtool.errors import CvtoolError
from cvtool.formats.motion.archive import npy_header
from cvtool.formats.motion.writer import MotionWriter, Settings, good_frames, vectors_of
from cvtool.formats.output import Output
from cvtool.formats.writer import Result
from cvtool.media.source import Source
from cvtool.motion.extraction import Request

_TYPES = "frame_types.txt"
_VECTORS = "motion_vectors"
_FRAME_FILES = "mvs-*.npy"


class MvExtractorWriter(MotionWriter):
    """A single video fills the output folder itself; each of several gets a folder of its own."""

    @staticmethod
    def request(settings: Settings) -> Request:
        return Request(vectors=True)

    @staticmethod
    def check(output: Output, settings: Settings, sources: Iterable[Source]) -> None:
        for source in sources:
            for name in (source.name.with_suffix(""), source.name):
                _free_folder(output, PurePath() if settings.is_single_video else name)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        frames = good_frames(results)
        first = next(frames, None)
        if first is None:
            return
        name = PurePath() if self.settings.is_single_video else self.output.claim(source.name, "")
        folder = _free_folder(self.output, name)
        assert self.draft.folder
        unfinished, types = self.draft.folder / _VECTORS, self.draft.restored(bytearray) or bytearray()
        unfinished.mkdir(parents=True, exist_ok=True)
        self.draft.state = lambda: types
        for frame in chain([first], frames):
            for lost in range(len(types) // 2, frame.index):  # N stays the frame's number after damage
                _save(unfinished, lost, np.empty((0, 10)))
                types += b"?\n"
            _save(unfinished, frame.index, vectors_of(frame).rows)
            types += f"{frame.motion.type}\n".encode()
        # The list of types appears last, so a folder that has one is complete.
        with self.output.create(name / _TYPES) as file:
            file.write(types)
            file.flush()
            _clear(folder)
            shutil.move(unfinished, folder / _VECTORS)


def _free_folder(output: Output, name: PurePath) -> Path:
    assert output.folder
    folder = output.folder / name
    present = os.listdir(folder / _VECTORS) if (folder / _VECTORS).exists() else []
    if stranger := next((file for file in present if not fnmatch(file, _FRAME_FILES)), None):
        raise CvtoolError(f"{folder / _VECTORS} holds {stranger}, which is never replaced; move it")
    if present and not (output.is_continued or output.manifest.lists(name / _TYPES)):
        raise CvtoolError(f"{folder} holds vectors that are not cvtool's; choose another output")
    output.check_free(folder / _TYPES)
    return folder


def _clear(folder: Path) -> None:
    """Removes an earlier result, which may have had more frames."""
    (folder / _TYPES).unlink(missing_ok=True)
    for path in (folder / _VECTORS).glob(_FRAME_FILES):
        path.unlink()
    with suppress(FileNotFoundError):
        (folder / _VECTORS).rmdir()


def _save(folder: Path, number: int, vectors: np.ndarray) -> None:
    """What `np.save` does, with fewer system calls."""
    rows = np.ascontiguousarray(vectors, "<i4")
    with open(os.path.join(folder, f"mvs-{number}.npy"), "wb") as file:
        file.write(npy_header(rows.dtype, rows.shape))
        file.write(rows.tobytes())
