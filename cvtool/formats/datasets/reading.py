"""Any data set, recognised from its path, as records."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import import_module

from cvtool.errors import CvtoolError, UsageError
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.tree import Tree, part_named
from cvtool.formats.registry import READERS
from cvtool.media.source import STANDARD_STREAM
from cvtool.model_spec import SPEC_FILE
from cvtool.records import Object, Record
from cvtool.wording import listed

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
_ROUNDING = 0.5
"""A box that sticks out by no more than this many pixels was rounded, not drawn, that way."""


def read_dataset(
    path: str | os.PathLike[str],
    format: str | None = None,
    subset: str | None = None,
    images: str | None = None,
    *,
    about: Dataset | None = None,
    clip: bool = True,
    preferred: str | None = None,
) -> Dataset:
    """`subset` is one part, `images` the folder of the images if they are not with the labels.

    `about` is the truth that these labels are predictions for: it supplies what they leave out.
    Without `clip`, boxes stay as they were given, as COCO's scores need them.
    `preferred` is the format to take if the folder holds it beside another.
    """
    path = os.fspath(path)
    for place in (path, images):
        if place not in (None, STANDARD_STREAM) and not os.path.exists(place):
            raise CvtoolError(f"{place}: no such file or folder")
    tree = Tree(path, subset and (part_named(subset) or subset), images, about)
    format = format or _recognise(tree, preferred)
    dataset: Dataset = import_module(READERS[format]).read(tree)
    dataset.format = dataset.format or format
    records = _with_sound_boxes(_in_subset(dataset.records, tree), path, clip)
    dataset.records = list(records) if isinstance(dataset.records, list) else records
    return dataset


def _recognise(tree: Tree, preferred: str | None) -> str:
    if not os.path.isdir(tree.path) and not os.path.isfile(tree.path):
        return "jsonl"  # a pipe can be read only once
    # Any folder of folders of images looks like classes, so that is the last resort.
    for candidates in (
        ["jsonl"],
        [name for name in READERS if name not in ("jsonl", "folders")],
        ["folders"],
    ):
        found = [name for name in candidates if import_module(READERS[name]).recognises(tree)]
        if preferred in found:
            return preferred
        if len(found) > 1:
            raise UsageError(f"{tree.path} holds labels as {' and '.join(found)}; choose one with --from")
        if found:
            return found[0]
    if os.path.isfile(os.path.join(tree.path, SPEC_FILE)):
        raise CvtoolError(f"{tree.path} is a run, not labels; give it to -m")
    if tree.path.lower().endswith(_ARCHIVE_SUFFIXES):
        raise CvtoolError(f"{tree.path} is an archive; unpack it, and name the folder")
    raise CvtoolError(
        f"{tree.path}: found no labels in a known format ({', '.join(READERS)}); "
        "name a file or folder of labels, or a folder with a subfolder for each class"
    )


def _in_subset(records: Iterable[Record], tree: Tree) -> Iterator[Record]:
    found = False
    for record in records:
        if tree.wants(record.part):
            found = True
            yield record
    if tree.subset and not found:
        raise UsageError(
            f"{tree.path} has no part called {tree.subset}; "
            "leave out --subset, or make parts with `cvtool convert --split`"
        )


def _with_sound_boxes(records: Iterable[Record], path: str, clip: bool) -> Iterator[Record]:
    repairs: Counter[str] = Counter()
    first = None
    for record in records:
        if record.objects:
            width, height = record.width or math.inf, record.height or math.inf
            record.objects = [
                each
                for each in record.objects
                if (0 <= (box := each.box)[0] < box[2] <= width and 0 <= box[1] < box[3] <= height)
                or _repair(each, width, height, clip, repairs)
            ]
            first = first or (record.path if repairs else None)
        yield record
    if repairs:
        log.warning(f"{path}: {listed(repairs)}; the first is in {first}")


def _repair(each: Object, width: float, height: float, clip: bool, repairs: Counter[str]) -> bool:
    """Whether the object is worth keeping."""
    x1, y1, x2, y2 = each.box
    if not all(map(math.isfinite, each.box)):
        repairs["dropped boxes that are not numbers"] += 1
        return False
    if not clip and (each.score is not None or (x1 < x2 and y1 < y2)):
        return True
    if x2 <= x1 or y2 <= y1:
        repairs["dropped reversed boxes" if x2 < x1 or y2 < y1 else "dropped zero-area boxes"] += 1
        return False
    if x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height:
        repairs["dropped boxes outside their image"] += 1
        return False
    if max(-x1, -y1, x2 - width, y2 - height) > _ROUNDING:
        repairs["clipped out-of-bounds boxes"] += 1
    each.box = max(x1, 0.0), max(y1, 0.0), min(x2, float(width)), min(y2, float(height))
    return True
