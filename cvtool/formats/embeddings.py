"""All of a run's vectors in one NumPy archive."""

from collections.abc import Iterator

import msgspec
import numpy as np

from cvtool.formats.motion.archive import Archive, GrowingArray
from cvtool.formats.output import Output
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import ClassTable, Record

_TIMES = ("time", "start", "end")


class EmbeddingsWriter(Writer):
    """A row for each record. Inputs that failed have none."""

    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        self._archive = output.enter_context(Archive(output.stream, None))
        self._times = {name: self._archive.array(f"{name}s", np.float64) for name in _TIMES}
        self._vectors: GrowingArray | None = None
        self._paths: list[str] = []
        output.push(self._close)  # not in `finish`: a live stream ends by a signal, and its output is kept

    def write(self, source: Source, results: Iterator[Result]) -> None:
        for record in (result.record for result in results):
            if record.embedding is not None:
                self._add(record)
                self.keep(record)

    def restore(self, note: bytes) -> None:
        self._add(msgspec.json.decode(note, type=Record))

    def _add(self, record: Record) -> None:
        assert record.embedding is not None
        self._vectors = self._vectors or self._array(len(record.embedding))
        self._vectors.append(record.embedding)
        self._paths.append(record.file)
        for name, times in self._times.items():
            times.append(getattr(record, name))  # None becomes NaN

    def _close(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure:
            return
        self._vectors = self._vectors or self._array(0)
        paths = np.array(self._paths, str)
        self._archive.array("paths", paths.dtype).extend(paths)
        self._archive.finish()

    def _array(self, width: int) -> GrowingArray:
        return self._archive.array("embeddings", np.float32, (width,))
