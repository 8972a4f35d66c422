"""What convert and eval do to labels between reading and using them."""

import gc
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import attrgetter

from cvtool.batch.inputs import DescribedInputs
from cvtool.batch.pipeline import Job
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan, implied_format
from cvtool.errors import CvtoolError, UsageError
from cvtool.formats.datasets.dataset import Dataset
from cvtool.formats.datasets.reading import read_dataset
from cvtool.formats.registry import FORMATS, Layout
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import choose_labels
from cvtool.predict.specs import spec_of
from cvtool.records import ClassTable, Finding, Record


def open_labels(
    path: str,
    format: str | None = None,
    subset: str | None = None,
    images: str | None = None,
    about: Dataset | None = None,
    clip: bool = True,
) -> Dataset:
    """Records from a model also get that model's whole class table."""
    if path == STANDARD_STREAM and sys.stdin.isatty():
        raise UsageError("- reads standard input, but nothing is piped in; pipe records in, or name a file")
    gc.set_threshold(1_000_000)  # millions of boxes, none of them in a cycle, would be searched over and over
    gc.disable()
    try:
        dataset = read_dataset(path, format, subset, images, about=about, clip=clip)
    finally:
        gc.freeze()
        gc.enable()
    if not isinstance(dataset.records, list):
        records, start = iter(dataset.records), []
        for record in records:
            start.append(record)
            if record.error is None:
                table = _class_table(record.model, record.names) if record.model else {}
                if all(table.get(class_id) == name for class_id, name in dataset.classes.items()):
                    dataset.classes.update(table)
                break
        dataset.records = chain(start, records)
    return dataset


def pictures_of(
    dataset: Dataset, sources: Sequence[str], images: str | None, options: Options
) -> DescribedInputs:
    """Names of output files depend on all the paths, so unless the output is text, all are read now."""
    inputs = DescribedInputs(sources, folder=images if images and os.path.isdir(images) else None)
    is_text = FORMATS[options.to or implied_format(options.output, FORMATS)].layout is Layout.STREAM
    if not is_text or options.resume or options.shard or isinstance(dataset.records, list):
        dataset.records = list(dataset.records)
        by_picture: dict[str, list[Record]] = {}
        for record in dataset.records:
            by_picture.setdefault(record.file, []).append(record)
        inputs.pictures, inputs.records = list(by_picture), by_picture
    return inputs


def jobs_of(dataset: Dataset, plan: Plan, threads: int) -> Callable[[Iterable[Source]], Iterator[Job]]:
    """With their pictures. Records that are still arriving bring their own sources."""
    from cvtool.batch.framing import jobs_from_records  # text formats start sooner without NumPy and Pillow

    inputs = plan.inputs
    assert isinstance(inputs, DescribedInputs)

    def make_jobs(sources: Iterable[Source]) -> Iterator[Job]:
        groups: Iterable[tuple[Source, Iterable[Record]]]
        if inputs.records:
            groups = ((source, inputs.records[source.path]) for source in sources)
        else:
            groups = in_groups(dataset.records, inputs)
        return jobs_from_records(groups, threads, plan.format.keeps_sound)

    return make_jobs


def in_groups(
    records: Iterable[Record], inputs: DescribedInputs
) -> Iterator[tuple[Source, Iterable[Record]]]:
    return ((inputs.source(file), some) for file, some in groupby(records, attrgetter("file")))


def edit_labels(
    dataset: Dataset, threshold: float | None, wanted: Collection[str], renames: Mapping[str, str]
) -> None:
    """Renames classes, then keeps the `wanted` ones, by old or new name, that reach `threshold`."""
    if wanted or renames:
        dataset.records = list(dataset.records)  # now every class is known
        names = list(dataset.classes.values())
        new_name = {name: name for name in names}
        new_name |= {name: new for old, new in renames.items() for name in choose_labels([old], names)}
        kept = choose_labels(wanted or names, [*names, *renames.values()])
        ids: dict[str, int] = {}
        for class_id, name in sorted(dataset.classes.items()):
            if name in kept or new_name[name] in kept:
                ids.setdefault(new_name[name], class_id)
        dataset.classes = {class_id: name for name, class_id in ids.items()}
        kept |= {name for name in names if new_name[name] in kept}
        for record in dataset.records:
            _keep(record, lambda each: each.label in kept)
            for each in record.findings:
                each.label, each.class_id = new_name[each.label], ids[new_name[each.label]]
    if threshold is not None:
        dataset.records = _confident(dataset.records, threshold)


def _confident(records: Iterable[Record], threshold: float) -> Iterator[Record]:
    for record in records:
        if record.threshold is not None or any(each.score is not None for each in record.findings):
            record.threshold = max(threshold, record.threshold or 0)
        _keep(record, lambda each: each.score is None or each.score >= threshold)
        yield record


def _keep(record: Record, is_wanted: Callable[[Finding], bool]) -> None:
    record.objects = record.objects and [each for each in record.objects if is_wanted(each)]
    record.segments = record.segments and [each for each in record.segments if is_wanted(each)]
    record.labels = record.labels and [each for each in record.labels if is_wanted(each)]


def _class_table(model: str, names: str | None) -> ClassTable:
    """Empty if the model is gone, or if finding out could mean a download."""
    with suppress(CvtoolError):
        checkpoint = find_checkpoint(model, ask_timm=False)
        if checkpoint.is_here:
            return spec_of(checkpoint, names).classes
        if checkpoint.card:
            return checkpoint.card.classes
    return {}
