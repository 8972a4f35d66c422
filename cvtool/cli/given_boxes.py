"""`cvtool instances --boxes`: masks for boxes that were read, not detected."""

from cvtool.batch.frame_memo import FrameMemo, remembering
from cvtool.batch.jobs import completed
from cvtool.batch.pipeline import MakeJobs
from cvtool.cli.labelled import edit_labels, jobs_of, open_labels, pictures_of
from cvtool.cli.options import Options
from cvtool.cli.plan import plan_run
from cvtool.cli.predicting import choose_hardware, work_of
from cvtool.cli.progress import watch_slow_steps
from cvtool.cli.running import Work, run
from cvtool.formats.registry import FORMATS
from cvtool.predict.instances import GivenBoxes, PromptedInstances


def add_masks(
    options: Options, source: str, format: str | None, subset: str | None, images: str | None
) -> int:
    watch_slow_steps(options)
    dataset = open_labels(source, format, subset, images)
    edit_labels(dataset, options.threshold, options.classes, {})
    plan = plan_run(options, FORMATS, pictures_of(dataset, [source], images, options))

    def prepare() -> Work:
        predictor = PromptedInstances(GivenBoxes(dataset.classes), options.mask_model)

        def start(memo: FrameMemo | None) -> MakeJobs:
            hardware = choose_hardware(options)
            predictor.load(hardware)
            asked = remembering(memo, predictor)
            make_jobs = jobs_of(dataset, plan, hardware.threads)
            return lambda sources: completed(make_jobs(sources), asked, hardware.workers, work.prepare)

        work = work_of(options, plan, predictor, start)
        return work

    return run(options, plan, prepare)
