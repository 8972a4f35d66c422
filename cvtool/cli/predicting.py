"""What the predicting commands do once they have a predictor."""

import pkgutil
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import TypeVar

import click

from cvtool.api.model import Model, VideoOptions, takes_clips
from cvtool.backends.hardware import Hardware
from cvtool.batch.frame_memo import FrameMemo, remembering
from cvtool.batch.framing import with_every_frame
from cvtool.batch.jobs import jobs_of_missing
from cvtool.batch.pipeline import MakeJobs
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan
from cvtool.cli.progress import watch_slow_steps
from cvtool.cli.run_settings import model_settings
from cvtool.cli.running import Work, run
from cvtool.cores import available_cores
from cvtool.formats.writer import Result
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.predict.predictor import Predictor
from cvtool.predict.request import Request

Chosen = TypeVar("Chosen", bound=Predictor)


def predict(
    options: Options, plan: Plan, make_predictor: Callable[[Request], Predictor], **writer_options: object
) -> int:
    """Runs a predicting command on its inputs and returns the exit status."""
    video = video_options(options)

    def prepare() -> Work:
        predictor = chosen_predictor(options, make_predictor)
        viewing = video.viewing(predictor)
        if takes_clips(predictor):
            plan.inputs.only = plan.inputs.only or "videos"

        def start(memo: FrameMemo | None) -> MakeJobs:
            if plan.inputs.are_all_missing:  # a mistyped name should not wait for a download
                return jobs_of_missing
            if options.ray:
                make_jobs = _on_cluster(options, make_predictor, memo)
            else:
                make_jobs = loaded(
                    options, predictor, plan.format.keeps_sound, _is_one_picture(plan), memo, work.prepare
                )
            if not plan.format.needs_pixels or not (viewing or options.ray):
                return make_jobs
            threads = options.threads or available_cores()
            return lambda sources: with_every_frame(make_jobs(sources), threads, plan.format.keeps_sound)

        work = work_of(options, plan, predictor, start, **writer_options)
        return work

    return run(options, plan, prepare)


def work_of(
    options: Options,
    plan: Plan,
    predictor: Predictor,
    start: Callable[[FrameMemo | None], MakeJobs],
    **writer_options: object,
) -> Work:
    return Work(
        lambda: pkgutil.resolve_name(plan.format.writer)(plan.output, predictor.classes, **writer_options),
        start,
        lambda: model_settings(options, predictor.classes),
    )


def chosen_predictor(options: Options, make_predictor: Callable[[Request], Chosen]) -> Chosen:
    watch_slow_steps(options)
    return make_predictor(request_of(options))


def request_of(options: Options) -> Request:
    asked = ("model", "threshold", "size", "mask_model", "iou", "names", "tile")
    return Request(labels=options.classes, **{name: getattr(options, name) for name in asked})


def loaded(
    options: Options,
    predictor: Predictor,
    keep_sound: bool = False,
    one_picture: bool = False,
    memo: FrameMemo | None = None,
    then: Callable[[Result], None] | None = None,
) -> MakeJobs:
    """Loads `predictor` now; the jobs run as they are taken."""
    video = video_options(options)
    model = Model(predictor, choose_hardware(options, one_picture and not options.tile))
    return lambda sources: model.jobs(sources, video, keep_sound, partial(remembering, memo), then)


def video_options(options: Options) -> VideoOptions:
    return VideoOptions(**{field.name: getattr(options, field.name) for field in fields(VideoOptions)})


def _on_cluster(
    options: Options, make_predictor: Callable[[Request], Predictor], memo: FrameMemo | None
) -> MakeJobs:
    from cvtool.batch.cluster import Cluster, connected

    folder = memo.folder if memo else None

    def start(device: str, threads: int) -> MakeJobs:
        there = replace(options, device=device, threads=threads, quiet=True, verbose=False)
        own = FrameMemo(folder) if folder else None
        make_jobs = loaded(there, chosen_predictor(there, make_predictor), memo=own)
        return partial(own.kept_for, make_jobs) if own else make_jobs

    assert options.ray
    click.get_current_context().with_resource(connected(options.ray))
    return Cluster(start, options.device, options.threads).jobs


def _is_one_picture(plan: Plan) -> bool:
    return plan.inputs.is_single_file and plan.inputs.source(plan.inputs.named[0]).suffix in IMAGE_SUFFIXES


def choose_hardware(options: Options, one_picture: bool = False) -> Hardware:
    return Hardware.choose(
        options.device, options.precision, options.threads, options.batch_size, one_picture
    )
