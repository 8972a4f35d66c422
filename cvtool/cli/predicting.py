"""What the predicting commands do once they have a predictor."""

import pkgutil
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TypeVar

from cvtool.backends.hardware import Hardware
from cvtool.batch.jobs import jobs_from_clips, jobs_from_media, with_every_frame
from cvtool.batch.pipeline import Job, run_in_order
from cvtool.batch.run import write_jobs
from cvtool.cli.options import DEFAULT_MAX_SKIP, Options
from cvtool.cli.plan import Plan
from cvtool.cli.progress import Tally, watch_slow_steps
from cvtool.errors import UsageError
from cvtool.formats.writer import Result
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from cvtool.media.viewing import Viewing
from cvtool.predict.classifier import WholePicturePredictor
from cvtool.predict.predictor import Predictor
from cvtool.predict.request import Request

Chosen = TypeVar("Chosen", bound=Predictor)


def predict(
    options: Options, plan: Plan, make_predictor: Callable[[Request], Predictor], **writer_options: object
) -> int:
    """Runs a predicting command on its inputs and returns the exit status."""
    predictor = chosen_predictor(options, make_predictor)
    return write_results(options, plan, jobs_of_plan(options, plan, predictor), predictor, **writer_options)


def chosen_predictor(options: Options, make_predictor: Callable[[Request], Chosen]) -> Chosen:
    watch_slow_steps(options)
    return make_predictor(request_of(options))


def request_of(options: Options) -> Request:
    asked = ("model", "threshold", "size", "mask_model", "iou", "names", "tile")
    return Request(labels=options.classes, **{name: getattr(options, name) for name in asked})


def jobs_of_plan(options: Options, plan: Plan, predictor: Predictor) -> Generator[Job]:
    inputs, viewing = plan.inputs, _viewing(options, predictor)
    if viewing and viewing.frames > 1:
        inputs.only = inputs.only or "videos"
    one_picture = inputs.is_single_file and inputs.source(inputs.named[0]).suffix in IMAGE_SUFFIXES
    jobs = predicted_jobs(options, inputs, predictor, plan.format.keeps_sound, one_picture)
    if viewing and plan.format.needs_pixels:
        jobs = with_every_frame(jobs, choose_hardware(options).threads, plan.format.keeps_sound)
    return jobs


def predicted_jobs(
    options: Options,
    sources: Iterable[Source],
    predictor: Predictor,
    keep_sound: bool = False,
    one_picture: bool = False,
) -> Generator[Job]:
    """Loads `predictor` now; the jobs run as they are taken."""
    hardware = choose_hardware(options, one_picture and not options.tile)
    sampling = Sampling(options.every or 1, options.fps)
    if options.skip_still or options.track:
        from cvtool.batch.following import Following, followed_jobs

        max_gap = (options.max_skip or DEFAULT_MAX_SKIP) if options.skip_still else None
        following = Following(sampling, max_gap, options.track, hardware.threads, keep_sound)
        predictor.load(hardware)
        return followed_jobs(sources, predictor, following, hardware.workers)
    if viewing := _viewing(options, predictor):
        jobs = jobs_from_clips(sources, viewing, options.window, hardware.threads)
    else:
        jobs = jobs_from_media(sources, sampling, hardware.threads, keep_sound)
    return completed(jobs, predictor, hardware)


def _viewing(options: Options, predictor: Predictor) -> Viewing | None:
    """None if videos are taken frame by frame."""
    if not isinstance(predictor, WholePicturePredictor):
        return None
    if options.every or options.fps:
        if predictor.spec.clips:
            raise UsageError(f"{options.model} takes clips, not single frames; use --window SECONDS")
        return None
    return predictor.viewing if options.window or predictor.spec.clips or predictor.pools_videos else None


def choose_hardware(options: Options, one_picture: bool = False) -> Hardware:
    return Hardware.choose(
        options.device, options.precision, options.threads, options.batch_size, one_picture
    )


def completed(jobs: Iterable[Job], predictor: Predictor, hardware: Hardware) -> Generator[Job]:
    def work(result: Result) -> None:
        assert result.frame
        predictor.predict(result.record, result.frame)

    predictor.load(hardware)
    return run_in_order(jobs, work, hardware.workers)


def write_results(
    options: Options, plan: Plan, jobs: Generator[Job], predictor: Predictor, **writer_options: object
) -> int:
    with Tally(options, plan.inputs.countable()) as tally, plan.output, closing(jobs):
        writer = pkgutil.resolve_name(plan.format.writer)(plan.output, predictor.classes, **writer_options)
        write_jobs(jobs, writer, tally)
    return tally.conclude()
