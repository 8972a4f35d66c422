"""Turns inputs into the jobs that the pipeline runs."""

from collections.abc import Generator, Iterable, Iterator

from cvtool.batch.pipeline import Job, Work, run_in_order
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.frame import Frame
from cvtool.media.image import read_image
from cvtool.media.kinds import is_image
from cvtool.media.reading import read_frames
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source, not_found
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


def jobs_of_missing(sources: Iterable[Source]) -> Generator[Job]:
    for source in sources:
        yield source, iter([Result(Record.about(source.path, error=not_found(source.path)))])


def _blank_result(source: Source, frame: Frame) -> Result:
    return Result(blank_record(source, frame), frame)


def blank_record(source: Source, frame: Frame) -> Record:
    return Record.about(source.path, frame=frame.index, time=_rounded(frame.time))


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 6)
