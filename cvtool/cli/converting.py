"""Writes labels that were read, through the same writers as predictions."""

import logging
import os
import pkgutil
from collections.abc import Iterable, Iterator

from cvtool.backends.hardware import available_cores
from cvtool.batch.jobs import jobs_from_records
from cvtool.batch.pipeline import run_in_order
from cvtool.batch.run import write_jobs
from cvtool.cli.labelled import pictures_of
from cvtool.cli.options import Options
from cvtool.cli.plan import plan_run
from cvtool.cli.progress import Tally
from cvtool.errors import UsageError
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.splitting import assign_parts
from cvtool.formats.registry import FORMATS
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
    if split:
        dataset.records = list(dataset.records)
        assign_parts(dataset.records, split, seed)
    inputs = pictures_of(dataset, source, images, options)
    records = dataset.records
    plan = plan_run(options, FORMATS, inputs)
    if split and plan.format != FORMATS["jsonl"] and not (plan.format.is_dataset and plan.output.folder):
        raise UsageError("--split needs jsonl, or a data set format and a folder for -o")
    if plan.format == FORMATS["csv"]:
        records = _telling_of_masks(records)
    threads = options.threads or available_cores()
    jobs = jobs_from_records(records, inputs, plan.format.needs_pixels, threads, plan.format.keeps_sound)
    if plan.format.needs_pixels:
        jobs = run_in_order(jobs, lambda result: None, threads)
    with Tally(options, inputs.countable(), "label") as tally, plan.output:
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
