"""Writes labels that were read, through the same writers as predictions."""

import logging
import os
import pkgutil
from collections.abc import Iterable, Iterator

from cvtool.batch.inputs import DescribedInputs
from cvtool.batch.jobs import jobs_from_records
from cvtool.batch.pipeline import run_in_order
from cvtool.batch.run import write_jobs
from cvtool.cli.options import Options
from cvtool.cli.plan import plan_run
from cvtool.cli.progress import Tally
from cvtool.errors import UsageError
from cvtool.formats.dataset import Dataset, log
from cvtool.formats.registry import FORMATS, Layout
from cvtool.formats.splitting import assign_parts
from cvtool.records import Record
from cvtool.wording import examples


def write_converted(
    options: Options,
    dataset: Dataset,
    source: str,
    images: str | None,
    split: dict[str, float] | None,
    seed: int,
) -> int:
    if not options.quiet:
        log.setLevel(logging.INFO)
    records = dataset.records
    inputs = DescribedInputs([source], root=images if images and os.path.isdir(images) else None)
    # Names of files depend on all the paths; lines of text can pass through as they come.
    is_text = FORMATS[options.to].layout is Layout.STREAM if options.to else options.output is None
    if split or not is_text or dataset.format != "jsonl":
        records = list(records)
        inputs.pictures = list(dict.fromkeys(record.file for record in records))
        if split:
            assign_parts(records, split, seed)
    plan = plan_run(options, FORMATS, inputs)
    if split and plan.format != FORMATS["jsonl"] and not (plan.format.is_dataset and plan.output.folder):
        raise UsageError("--split needs jsonl, or a data set format and a folder for -o")
    if plan.format == FORMATS["csv"]:
        records = _telling_of_masks(records)
    threads = options.threads or os.cpu_count() or 1
    jobs = jobs_from_records(records, inputs, plan.format.needs_pixels, threads, plan.format.keeps_sound)
    if plan.format.needs_pixels:
        jobs = run_in_order(jobs, lambda result: None, threads)
    with Tally(options, inputs.foreseeable() if inputs.pictures else None, "label") as tally, plan.output:
        write_jobs(jobs, pkgutil.resolve_name(plan.format.writer)(plan.output, dataset.classes), tally)
    status = tally.conclude()
    # Labels with no images at all are a common thing to convert; a set that lacks some is damaged.
    missing = [file for file in inputs.pictures if not os.path.exists(file)]
    if dataset.format != "jsonl" and not status and 0 < len(missing) < len(inputs.pictures):
        log.warning(f"{source}: images are missing: {examples(missing)}")
        return 3
    return status


def _telling_of_masks(records: Iterable[Record]) -> Iterator[Record]:
    masks = 0
    for record in records:
        masks += sum(each.mask is not None for each in record.objects or ()) + len(record.segments or ())
        yield record
    if masks:
        log.info(f"csv cannot hold masks ({masks:,})")
