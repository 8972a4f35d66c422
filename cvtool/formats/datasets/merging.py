"""Several sets of labels as one."""

import heapq
from collections.abc import Iterator, Sequence
from operator import attrgetter

from cvtool.formats.datasets.dataset import ClassIds, Dataset
from cvtool.records import Record


def merged(datasets: Sequence[Dataset]) -> Dataset:
    """Classes are matched by name. The shards of a folder come out in the order of the folder."""
    if len(datasets) == 1:
        return datasets[0]
    ids = ClassIds()
    for dataset in datasets:
        for class_id, label in dataset.classes.items():
            ids.of(label, class_id)

    def records() -> Iterator[Record]:
        for record in heapq.merge(*(dataset.records for dataset in datasets), key=attrgetter("file")):
            for finding in record.findings:
                finding.class_id = ids.of(finding.label, finding.class_id)
            yield record

    is_read = any(isinstance(dataset.records, list) for dataset in datasets)
    return Dataset(list(records()) if is_read else records(), ids.classes, datasets[0].format)
