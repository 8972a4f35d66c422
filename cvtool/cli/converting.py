"""Writes labels that were read, through the same writers as predictions."""

import logging
import os
import pkgutil
from collections.abc import Generator, Iterable, Iterator, Sequence

from cvtool.batch.pipeline import Job, run_in_order, run_in_turn
from cvtool.cli.labelled import in_groups, jobs_of, pictures_of
from cvtool.cli.options import Options
from cvtool.cli.plan import plan_run
from cvtool.cli.running import Work, run, write_once
from cvtool.cores import available_cores
from cvtool.errors import UsageError
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.splitting import assign_parts
from cvtool.formats.registry import FORMATS
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import Record
from cvtool.wording import examples

# Pictures this small are nearly all Python's work, so threads only wait for each other.
_THUMBNAIL_PIXELS = 30_000


def write_converted(
    options: Options,
    dataset: Dataset,
    sources: Sequence[str],
    images: str | None,
    split: dict[str, float] | None,
    seed: int,
) -> int:
    if not options.quiet:
        log.setLevel(logging.INFO)
    if split:
        dataset.records = list(dataset.records)
        assign_parts(dataset.records, split, seed)
    inputs = pictures_of(dataset, sources, images, options)
    plan = plan_run(options, FORMATS, inputs)
    if split and plan.format != FORMATS["jsonl"] and not (plan.format.is_dataset and plan.output.folder):
        raise UsageError("--split needs jsonl, or a data set format and a folder for -o")
    threads = options.threads or available_cores()

    def make_writer() -> Writer:
        writer: Writer = pkgutil.resolve_name(plan.format.writer)(plan.output, dataset.classes)
        return writer

    if plan.format.needs_pixels:
        make_jobs = jobs_of(dataset, plan, threads)

        def completed(some: Iterable[Source]) -> Generator[Job]:
            if inputs.records and all(map(_is_thumbnail, dataset.records)):
                return run_in_turn(make_jobs(some), work.prepare)
            return run_in_order(make_jobs(some), work.prepare, threads)

        work = Work(make_writer, lambda memo: completed)
        status = run(options, plan, lambda: work, "label")
    else:
        records = _telling_of_masks(dataset.records) if plan.format == FORMATS["csv"] else dataset.records
        jobs = ((source, map(Result, some)) for source, some in in_groups(records, inputs))
        status = write_once(options, plan, jobs, make_writer, "label")
    if status or dataset.format == "jsonl":
        return status
    # Labels with no images at all are a common thing to convert; a set that lacks some is damaged.
    missing = [file for file in inputs.pictures if not os.path.exists(file)]
    if 0 < len(missing) < len(inputs.pictures):
        log.warning(f"{', '.join(sources)}: images are missing: {examples(missing)}")
        return 3
    return 0


def _is_thumbnail(record: Record) -> bool:
    return record.time is None and 0 < (record.width or 0) * (record.height or 0) <= _THUMBNAIL_PIXELS


def _telling_of_masks(records: Iterable[Record]) -> Iterator[Record]:
    masks = 0
    for record in records:
        masks += sum(each.mask is not None for each in record.objects or ()) + len(record.segments or ())
        yield record
    if masks:
        log.info(f"csv cannot hold masks ({masks:,})")
