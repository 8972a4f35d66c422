"""Hands jobs to a writer and accounts for each input."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self

from cvtool.batch.pipeline import Job
from cvtool.errors import InputError
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source


class Observer(Protocol):
    def frame_done(self, progress: float, findings: int = 0) -> None:
        """`progress` is the share of the current input that is done."""

    def input_failed(self, source: Source, why: str) -> None: ...

    def input_done(self) -> None: ...


def write_jobs(jobs: Iterable[Job], writer: Writer, observer: Observer) -> None:
    for source, results in jobs:
        try:
            writer.write(source, _observed(source, results, observer))
        except InputError as error:
            observer.input_failed(source, str(error))
        observer.input_done()
    writer.finish()


def _observed(source: Source, results: Iterator[Result], observer: Observer) -> Iterator[Result]:
    for result in results:
        if result.record.error is None:
            found = len(result.record.findings) + bool(result.record.embedding)
            observer.frame_done(result.frame.progress if result.frame else 0, found)
        else:
            observer.input_failed(source, result.record.error)
        yield result


class Outcome:
    """A `with` block around the writing of one input. `conclude` is called unless the whole run stops."""

    def __init__(self, conclude: Callable[["Outcome"], object]) -> None:
        self._conclude = conclude
        self.failed = self.has_results = False

    def of(self, results: Iterator[Result]) -> Iterator[Result]:
        for result in results:
            self.failed |= result.record.error is not None
            self.has_results |= result.record.error is None
            yield result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, InputError):
            self.failed |= error is not None
            self._conclude(self)
