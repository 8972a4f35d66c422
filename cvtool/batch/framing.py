"""Finds the pictures again for records that came without them."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress

from msgspec import structs

from cvtool.batch.pipeline import Job
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.frame import Frame
from cvtool.media.kinds import VIDEO_SUFFIXES
from cvtool.media.reading import FrameFinder, read_frames
from cvtool.media.sampling import ROUNDING
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.records import Record


def with_every_frame(jobs: Generator[Job], threads: int, keep_sound: bool) -> Generator[Job]:
    """For drawing results that came without their frames. One about a clip comes once for each frame."""

    def framed(source: Source, results: Iterator[Result]) -> Iterator[Result]:
        try:
            yield from _with_frames(results, source, threads, keep_sound)
        except InputError as error:  # as a record, so that the good frames are kept
            yield Result(Record.about(source.path, error=str(error)))

    with closing(jobs):
        for source, results in jobs:
            yield source, framed(source, results)


def jobs_from_records(
    groups: Iterable[tuple[Source, Iterable[Record]]], threads: int, keep_sound: bool
) -> Generator[Job]:
    """Records made earlier, input by input, each with its picture."""
    for source, records in groups:
        yield source, _with_frames(map(Result, records), source, threads, keep_sound)


def _with_frames(
    results: Iterable[Result], source: Source, threads: int, keep_sound: bool
) -> Iterator[Result]:
    frames: Iterator[Frame] = iter(())
    finder, frame = FrameFinder(source, threads, keep_sound), None
    for result in results:
        record = result.record
        if record.error is not None:
            yield result
            continue
        if source.path == STANDARD_STREAM:
            raise InputError(
                "its pixels came from standard input and cannot be read again; predict on a file instead"
            )
        if _is_about_clip(record, source):
            if frame is None:
                frame = next(frames := read_frames(source, threads, keep_sound))
            while frame and (record.end is None or (frame.time or 0) < record.end - ROUNDING):
                if (frame.time or 0) >= (record.start or 0) - ROUNDING:
                    yield Result(structs.replace(record, width=frame.size[0], height=frame.size[1]), frame)
                frame = next(frames, None)
            continue
        frame, frames = finder.at(record.frame), finder.rest
        yield Result(record, frame)
    if keep_sound and frame and frame.time is not None:
        with suppress(InputError):  # the records tell of any damage
            deque(frames, maxlen=0)  # reads the sound that follows the last frame


def _is_about_clip(record: Record, source: Source) -> bool:
    is_whole = record.labels is not None and record.frame is None and source.suffix in VIDEO_SUFFIXES
    return is_whole or record.start is not None
