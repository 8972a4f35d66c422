"""A loaded model, which turns pictures, files and folders into records."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from PIL import Image

from cvtool.backends.hardware import Hardware
from cvtool.batch.inputs import Inputs
from cvtool.batch.jobs import completed, jobs_from_clips, jobs_from_media
from cvtool.batch.pipeline import Job, Work
from cvtool.errors import UsageError, suggestion
from cvtool.media.image import ImageFrame
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from cvtool.media.viewing import Viewing
from cvtool.predict import catalogue, tasks
from cvtool.predict.classifier import WholePicturePredictor
from cvtool.predict.predictor import Predictor
from cvtool.predict.request import Request
from cvtool.records import ClassTable, Record

Task = Literal["detect", "instances", "segment", "panoptic", "classify", "embed"]

_TASKS: dict[str, tuple[Callable[[Request], Predictor], str]] = {
    "detect": (tasks.detector, catalogue.DEFAULT_DETECTOR),
    "instances": (tasks.instance_predictor, catalogue.DEFAULT_DETECTOR),
    "segment": (tasks.segmenter, catalogue.DEFAULT_DETECTOR),
    "panoptic": (lambda request: tasks.segmenter(request, panoptic=True), catalogue.DEFAULT_DETECTOR),
    "classify": (tasks.classifier, catalogue.DEFAULT_CLASSIFIER),
    "embed": (tasks.embedder, catalogue.DEFAULT_ENCODER),
}


@dataclass(frozen=True)
class VideoOptions:
    """How videos are taken. The fields are the commands' options of the same names."""

    every: int | None = None
    fps: float | None = None
    window: float | None = None
    skip_still: bool = False
    max_skip: float | None = None
    track: bool = False

    def __post_init__(self) -> None:
        numbers = self.every, self.fps, self.window, self.max_skip
        if any(value is not None and not value > 0 for value in numbers):
            raise UsageError("--every, --fps, --window and --max-skip must be above 0")
        Sampling.of(self.every, self.fps)
        if self.window and (self.every or self.fps):
            raise UsageError("--window picks its own frames; leave out --every and --fps")
        if self.max_skip and not self.skip_still:
            raise UsageError("--max-skip goes with --skip-still")

    def viewing(self, predictor: Predictor) -> Viewing | None:
        """None if videos are taken frame by frame."""
        if not isinstance(predictor, WholePicturePredictor):
            if self.window:
                raise UsageError("--window is for classify and embed")
            return None
        if self.skip_still or self.track:
            raise UsageError(
                "--skip-still and --track follow objects, which this model does not find; "
                "use them with detect or instances"
            )
        if self.every or self.fps:
            if predictor.spec.clips:
                raise UsageError(
                    f"{predictor.request.model} takes clips, not single frames; use --window SECONDS"
                )
            return None
        return predictor.viewing if self.window or predictor.spec.clips or predictor.pools_videos else None


class Model:
    """Made by `load`. Several threads may use one at the same time."""

    def __init__(self, predictor: Predictor, hardware: Hardware) -> None:
        self._predictor, self._hardware = predictor, hardware
        predictor.load(hardware)

    @property
    def classes(self) -> ClassTable:
        """Names by id."""
        return self._predictor.classes

    def predict(self, picture: Image.Image | NDArray[Any]) -> Record:
        """For a picture in memory: a Pillow image, or an RGB array of (height, width, 3) bytes."""
        if takes_clips(self._predictor):
            raise UsageError("this model takes videos; give their paths to records()")
        frame = ImageFrame(picture if isinstance(picture, Image.Image) else Image.fromarray(picture))
        record = Record(path="")
        frame.give_size_to(record)
        self._predictor.predict(record, frame)
        return record

    def records(self, *inputs: str | os.PathLike[str], **video_options: Any) -> Generator[Record]:
        """As the commands give them, for files and folders: one that fails has a record with `error`."""
        options = VideoOptions(**video_options)
        sources = Inputs(
            [os.fspath(path) for path in inputs], only="videos" if takes_clips(self._predictor) else None
        )
        with closing(self.jobs(sources, options)) as jobs:
            for _, results in jobs:
                yield from (result.record for result in results)

    def jobs(
        self,
        sources: Iterable[Source],
        options: VideoOptions,
        keep_sound: bool = False,
        through: Callable[[Predictor], Predictor] = lambda predictor: predictor,
        then: Work | None = None,
    ) -> Generator[Job]:
        """For the commands: records with their frames. `through` can wrap what is asked about each.

        `then` is done to the results that are final as soon as the model has seen their frame.
        """
        predictor, hardware = through(self._predictor), self._hardware
        sampling = Sampling.of(options.every, options.fps)
        if viewing := options.viewing(self._predictor):
            jobs = jobs_from_clips(sources, viewing, options.window, hardware.threads)
            return completed(jobs, predictor, hardware.workers)
        if options.skip_still or options.track:
            from cvtool.batch.following import Following, followed_jobs

            max_gap = (options.max_skip or catalogue.DEFAULT_MAX_SKIP) if options.skip_still else None
            following = Following(sampling, max_gap, options.track, hardware.threads, keep_sound)
            return followed_jobs(sources, predictor, following, hardware.workers)
        jobs = jobs_from_media(sources, sampling, hardware.threads, keep_sound)
        return completed(jobs, predictor, hardware.workers, then)


def takes_clips(predictor: Predictor) -> bool:
    return isinstance(predictor, WholePicturePredictor) and predictor.viewing.frames > 1


def load(
    task: Task,
    model: str | os.PathLike[str] | None = None,
    *,
    threshold: float | None = None,
    classes: Sequence[str] = (),
    size: int | None = None,
    tile: int | None = None,
    mask_model: str = catalogue.DEFAULT_MASK_MODEL,
    top: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    batch_size: int | None = None,
) -> Model:
    """`task` is a command, or "panoptic" for `segment --panoptic`; the rest are that command's options."""
    if task not in _TASKS:
        raise UsageError(
            f"there is no task {task}{suggestion(task, _TASKS)}; the tasks are {', '.join(_TASKS)}"
        )
    if tile and task not in ("detect", "instances"):
        raise UsageError("tile is for detect and instances")
    make_predictor, default = _TASKS[task]
    labels = [classes] if isinstance(classes, str) else classes
    request = Request(os.fspath(model or default), threshold, labels, size, mask_model, tile=tile, top=top)
    return Model(make_predictor(request), Hardware.choose(device, precision, threads, batch_size))
