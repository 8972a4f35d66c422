"""Turns inputs, or records about them, into the jobs that the pipeline runs."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress

from msgspec import structs

from cvtool.batch.pipeline import Job, Work, run_in_order
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.frame import Frame
from cvtool.media.image import read_image
from cvtool.media.kinds import VIDEO_SUFFIXES, is_image
from cvtool.media.reading import FrameFinder, read_frames
from cvtool.media.sampling import ROUNDING, Sampling
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.media.viewing import Viewing
from cvtool.predict.predictor import Predictor
from cvtool.records import Record


def completed(
    jobs: Iterable[Job], predictor: Predictor, workers: int, then: Work | None = None
) -> Generator[Job]:
    """With what the loaded `predictor` finds in each frame. `then` follows on the same thread."""

    def work(result: Result) -> None:
        assert result.frame
        predictor.predict(result.record, result.frame)
        if then:
            then(result)

    return run_in_order(jobs, work, workers)


def jobs_from_media(
    sources: Iterable[Source], sampling: Sampling, threads: int, keep_sound: bool
) -> Iterator[Job]:
    """A blank record for each chosen frame of each input."""

    def blank_results(source: Source) -> Iterator[Result]:
        for frame in sampling.select(read_frames(source, threads, keep_sound, sampling.wanted)):
            yield _blank_result(source, frame)

    return ((source, blank_results(source)) for source in sources)


def jobs_from_clips(
    sources: Iterable[Source], viewing: Viewing, window: float | None, threads: int
) -> Iterator[Job]:
    """A blank record for each video, or each window of it; and for each image, if a view is one picture."""

    def blank_results(source: Source) -> Iterator[Result]:
        file, signature = source.open()
        if not is_image(signature, source.suffix):
            from cvtool.media.clips import read_clips

            for clip in read_clips(file, viewing, window, threads):
                yield Result(
                    Record.about(source.path, start=_rounded(clip.start), end=_rounded(clip.end)), clip
                )
        elif viewing.frames == 1:
            yield from (_blank_result(source, frame) for frame in read_image(file))
        else:
            file.close()
            raise InputError("is an image, but this model takes videos; add --only videos")

    return ((source, blank_results(source)) for source in sources)


def _blank_result(source: Source, frame: Frame) -> Result:
    return Result(blank_record(source, frame), frame)


def blank_record(source: Source, frame: Frame) -> Record:
    return Record.about(source.path, frame=frame.index, time=_rounded(frame.time))


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 6)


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
    groups: Iterable[tuple[Source, Iterable[Record]]], with_frames: bool, threads: int, keep_sound: bool
) -> Generator[Job]:
    """Records made earlier, input by input, each with its picture if `with_frames`."""
    for source, records in groups:
        results = map(Result, records)
        yield source, _with_frames(results, source, threads, keep_sound) if with_frames else results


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
