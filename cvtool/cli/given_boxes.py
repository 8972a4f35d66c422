"""`cvtool instances --boxes`: masks for boxes that were read, not detected."""

from cvtool.batch.jobs import jobs_from_records
from cvtool.cli.labelled import edit_labels, open_labels, pictures_of
from cvtool.cli.options import Options
from cvtool.cli.plan import plan_run
from cvtool.cli.predicting import choose_hardware, completed, write_results
from cvtool.cli.progress import watch_slow_steps
from cvtool.formats.registry import FORMATS
from cvtool.predict.instances import GivenBoxes, PromptedInstances


def add_masks(
    options: Options, source: str, format: str | None, subset: str | None, images: str | None
) -> int:
    watch_slow_steps(options)
    dataset = open_labels(source, format, subset, images)
    edit_labels(dataset, options.threshold, options.classes, {})
    plan = plan_run(options, FORMATS, pictures_of(dataset, source, images, options))
    hardware = choose_hardware(options)
    predictor = PromptedInstances(GivenBoxes(dataset.classes), options.mask_model)
    jobs = jobs_from_records(dataset.records, plan.inputs, True, hardware.threads, plan.format.keeps_sound)
    return write_results(options, plan, completed(jobs, predictor, hardware), predictor)
