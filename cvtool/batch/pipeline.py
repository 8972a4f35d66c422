"""Overlaps reading, prediction and writing, and keeps results in input order.

One thread reads ahead, a pool works on the frames, and the caller takes the results.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from queue import SimpleQueue

from cvtool.batch.read_ahead import read_ahead
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.source import Source
from cvtool.records import Record

Job = tuple[Source, Iterator[Result]]
"""An input and its results. The iterator may raise InputError."""

MakeJobs = Callable[[Iterable[Source]], Generator[Job]]
"""Gives one job for each source, in order."""

Work = Callable[[Result], None]
"""Completes a result in place. Called from several threads at once."""

# Decoded, this many pixels take about 0.5 GB. A larger picture is worked on alone.
_PIXELS_IN_FLIGHT = 110_000_000
# A phone's photo. With room for fewer, a large machine's cores would idle.
_PIXELS_PER_WORKER = 12_000_000


def run_in_order(jobs: Iterable[Job], work: Work, workers: int) -> Generator[Job]:
    """Yields each job with `work` done on its results; an InputError becomes a last, error record."""
    pipeline = _Pipeline(work, workers)
    try:
        with closing(read_ahead(pipeline.lanes(jobs), pipeline.lookahead)) as lanes:
            for lane in lanes:
                with closing(pipeline.results(lane)) as results:
                    yield lane.source, results
                pipeline.abandon(lane)
    finally:
        pipeline.stop()


def run_in_turn(jobs: Iterable[Job], work: Work) -> Generator[Job]:
    """The same on the caller's thread, for work so light that handing it over would cost more."""

    def completed(source: Source, results: Iterator[Result]) -> Iterator[Result]:
        try:
            for result in results:
                yield _complete(result, work)
        except InputError as error:
            yield Result(Record.about(source.path, error=str(error)))

    return ((source, completed(source, results)) for source, results in jobs)


def _complete(result: Result, work: Work) -> Result:
    if result.frame:
        result.frame.give_size_to(result.record)
    if result.record.error is None:
        work(result)
    return result


@dataclass
class _Lane:
    """One input's frames on their way through: each with its cost in pixels, then None."""

    source: Source
    frames: SimpleQueue[tuple[Future[Result], int] | None] = field(default_factory=SimpleQueue)
    abandoned: bool = False
    ended: bool = False


class _Pipeline:
    def __init__(self, work: Work, workers: int) -> None:
        self._work = work
        self.lookahead = workers + 2
        self._budget = max(_PIXELS_IN_FLIGHT, workers * _PIXELS_PER_WORKER)
        self._least_cost = self._budget // self.lookahead
        self._in_flight = 0
        self._room = threading.Condition()
        self._pool = ThreadPoolExecutor(workers)

    def lanes(self, jobs: Iterable[Job]) -> Iterator[_Lane]:
        """Each is handed over empty, and then filled."""
        for source, results in jobs:
            yield (lane := _Lane(source))
            self._fill(lane, results)

    def stop(self) -> None:
        """Wakes the reader, which ends when it finds the pool gone."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._release(self._budget)

    def results(self, lane: _Lane) -> Generator[Result]:
        while (entry := lane.frames.get()) is not None:
            future, cost = entry
            try:
                yield future.result()
            except InputError as error:
                yield Result(Record.about(lane.source.path, error=str(error)))
                return
            finally:
                self._release(cost)
        lane.ended = True

    def abandon(self, lane: _Lane) -> None:
        """Drops whatever the caller did not take."""
        lane.abandoned = True
        while not lane.ended and (entry := lane.frames.get()) is not None:
            entry[0].cancel()
            self._release(entry[1])

    def _fill(self, lane: _Lane, results: Iterator[Result]) -> None:
        try:
            for result in results:
                cost = self._reserve(result.frame.pixel_count if result.frame else 0)
                lane.frames.put((self._pool.submit(_complete, result, self._work), cost))
                if lane.abandoned:
                    break
        except Exception as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            lane.frames.put((failed, 0))
        lane.frames.put(None)

    def _reserve(self, pixels: int) -> int:
        cost = min(max(pixels, self._least_cost), self._budget)
        with self._room:
            self._room.wait_for(lambda: self._in_flight + cost <= self._budget)
            self._in_flight += cost
        return cost

    def _release(self, cost: int) -> None:
        with self._room:
            self._in_flight -= cost
            self._room.notify()
