"""Jobs that follow a video's motion, to spare the model still frames and to number its objects."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from cvtool.batch.jobs import blank_record
from cvtool.batch.pipeline import Job, run_in_order
from cvtool.formats.writer import Result
from cvtool.media.frame import Frame, Pixels, Size
from cvtool.media.image import read_image
from cvtool.media.kinds import is_image
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from cvtool.media.video import Video
from cvtool.motion.passage import Passage, Shot, shots_of
from cvtool.predict.predictor import Predictor
from cvtool.predict.skipping import Look, Predict, Stretch, stretches
from cvtool.predict.tracking import Tracker
from cvtool.records import Record


@dataclass(frozen=True)
class Following:
    sampling: Sampling
    max_gap: float | None
    """The most seconds between two runs of the model; None to run it on every frame."""
    tracks: bool
    threads: int
    keep_sound: bool


def followed_jobs(
    sources: Iterable[Source], predictor: Predictor, following: Following, workers: int
) -> Generator[Job]:
    """`predictor` is loaded. The pipeline takes whole stretches, so that it reads several runs ahead."""
    jobs = ((source, _packed(source, predictor, following)) for source in sources)
    with closing(run_in_order(jobs, _complete, workers)) as done:
        for source, results in done:
            yield source, _unpacked(source, results, Tracker() if following.tracks else None)


class _Pack(Frame):
    """A stretch as the pipeline sees it: its last frame, as heavy as all of them."""

    def __init__(self, stretch: Stretch, predict: Predict) -> None:
        self.stretch = stretch
        self.predict = predict
        self.records: list[Record] = []
        self.pixel_count = stretch.pixel_count

    @property
    def size(self) -> Size:
        return self.stretch.shots[-1].frame.size

    def pixels(self, size: Size | None = None) -> Pixels:
        return self.stretch.shots[-1].frame.pixels(size)


def _packed(source: Source, predictor: Predictor, following: Following) -> Iterator[Result]:
    predict = partial(_predicted, source, predictor)
    file, signature = source.open()
    if is_still_picture := is_image(signature, source.suffix):
        frames = following.sampling.select(read_image(file))
        shots: Iterator[Shot] = (Shot(frame, Passage()) for frame in frames)
    else:
        video = Video(file, following.threads, following.keep_sound)
        shots = shots_of(video, following.sampling)
    if following.max_gap is None or is_still_picture:
        parts: Iterator[Stretch] = (Stretch([shot], last=Look(predict, shot.frame)) for shot in shots)
    else:
        parts = stretches(shots, predict, following.max_gap)
    for stretch in parts:
        yield Result(Record.about(source.path), _Pack(stretch, predict))


def _predicted(source: Source, predictor: Predictor, frame: Frame) -> Record:
    record = blank_record(source, frame)
    frame.give_size_to(record)
    predictor.predict(record, frame)
    return record


def _complete(result: Result) -> None:
    pack = result.frame
    assert isinstance(pack, _Pack)
    pack.records = pack.stretch.records(pack.predict)


def _unpacked(source: Source, results: Iterator[Result], tracker: Tracker | None) -> Iterator[Result]:
    for result in results:
        if not isinstance(pack := result.frame, _Pack):
            yield result  # an error
            continue
        for shot, record in zip(pack.stretch.shots, pack.records, strict=True):
            own = blank_record(source, shot.frame)
            record.frame, record.time = own.frame, own.time
            if tracker and record.time is not None:
                tracker.add(record.objects or [], shot.frame, shot.passage)
            yield Result(record, shot.frame)
