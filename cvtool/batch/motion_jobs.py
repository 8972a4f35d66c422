"""Turns videos into the jobs that the motion formats write."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain

from cvtool.batch.pipeline import Job
from cvtool.batch.segments import StartOf, extract_in_order
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from cvtool.motion.extraction import MotionFrame, Request
from cvtool.motion.records import frame_record
from cvtool.records import Record

_log = logging.getLogger(__name__)
# To judge a stream by, since it may never end.
_ENOUGH_FRAMES = 50


def motion_jobs(
    sources: Iterable[Source], request: Request, sampling: Sampling, workers: int, start_of: StartOf
) -> Generator[Job]:
    with closing(extract_in_order(sources, request, workers, start_of)) as videos:
        for source, frames in videos:
            yield source, _results(source, frames, sampling)


def _results(source: Source, frames: Iterator[MotionFrame], sampling: Sampling) -> Iterator[Result]:
    try:
        if (first := next(frames, None)) is None:
            return
        frames = chain([first], frames)
        if first.index == 0:
            frames = _warn_if_all_intra(source, frames)
        for frame in sampling.select(frames, first.previous_time):
            assert isinstance(frame, MotionFrame)
            yield Result(frame_record(source.path, frame), frame)
    except InputError as error:
        yield Result(Record.about(source.path, error=str(error)))


def _warn_if_all_intra(source: Source, frames: Iterator[MotionFrame]) -> Iterator[MotionFrame]:
    """Such a video would otherwise pass for one in which nothing moves."""
    warning = f"{source.path}: has only key frames, which hold no vectors; add --reencode"
    count, is_predicted = 0, False
    for count, frame in enumerate(frames, 1):
        is_predicted = is_predicted or frame.motion.type != "I"
        if count == _ENOUGH_FRAMES and not is_predicted:
            _log.warning(warning)
        yield frame
    if 1 < count < _ENOUGH_FRAMES and not is_predicted:
        _log.warning(warning)
