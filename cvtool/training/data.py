"""Reads a data set for training: its two parts, and their pictures."""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from torch import Tensor

from cvtool.errors import CvtoolError, UsageError
from cvtool.formats.datasets.dataset import blaming, log
from cvtool.formats.datasets.reading import read_dataset
from cvtool.formats.datasets.splitting import assign_parts
from cvtool.media.frame import Frame
from cvtool.media.reading import frame_at
from cvtool.predict.classes import choose_labels
from cvtool.records import ClassTable, Record
from cvtool.training.settings import Settings
from cvtool.wording import examples

_SPLIT = {"train": 80, "val": 20}

Tensors = tuple[Tensor, ...]
Sieve = Callable[[list[Record], list[Record]], tuple[list[Record], list[Record]]]


@dataclass(frozen=True)
class Limit:
    """On checking files that are slow to check. The rest are left out."""

    deadline: float = math.inf
    """On `time.monotonic`'s clock."""
    files: int | None = None


@dataclass
class Data:
    train: list[Record]
    val: list[Record]
    classes: ClassTable
    checked_files: int | None = field(default=None, kw_only=True)
    """How many were looked at, if a `Limit` kept some out."""

    @property
    def summary(self) -> str:
        return f"{len(self.train):,} training and {len(self.val):,} validation images"

    @property
    def fingerprint(self) -> str:
        """Covers the labels, the split and the images' lengths, but not where the set is kept."""
        digest = hashlib.sha256(msgspec.json.encode([self.classes, len(self.train)]))
        for record in (*self.train, *self.val):
            digest.update(msgspec.json.encode([os.path.getsize(record.file), record.frame, record.findings]))
        return digest.hexdigest()


def read_data(path: str, settings: Settings, sift: Sieve = lambda train, val: (train, val)) -> Data:
    """Uses the set's own split if it has one. A test part is never touched.

    `sift` takes the unusable records out of both parts, before any can be given a place in validation.
    """
    # Of two kinds of labels for the same images, these are the ones that surely have masks.
    preferred = "panoptic" if settings.task in ("panoptic", "instances") else None
    dataset = read_dataset(path, settings.format, images=settings.images, preferred=preferred)
    records = _usable(list(dataset.records), path)
    train = [record for record in records if record.part in (None, "train")]
    val = [record for record in records if record.part == "val"]
    if settings.val:
        images = None if os.path.isdir(settings.val) else settings.images  # a folder brings its own
        val_set = read_dataset(settings.val, settings.format, images=images, preferred=preferred)
        others = _usable(list(val_set.records), settings.val)
        val = [record for record in others if record.part == "val"] or others
        _respell(val, dataset.classes, settings.val)
        held_out = {os.path.realpath(record.file) for record in val}
        if apart := [record for record in train if os.path.realpath(record.file) not in held_out]:
            train = apart
        elif train:
            log.warning("--val holds every training image, so the scores will not tell how new images fare")
    is_split, (train, val) = bool(val or settings.val), sift(train, val)
    if train and not is_split:
        assign_parts(train, _SPLIT, settings.seed or 0)
        train, val = ([record for record in train if record.part == part] for part in _SPLIT)
    if not train or not val:
        raise CvtoolError(f"{path} has {len(train)} training and {len(val)} validation examples; add more")
    return Data(train, val, dict(sorted(dataset.classes.items())))


def _respell(records: list[Record], classes: ClassTable, path: str) -> None:
    """Gives a separate validation set the training set's names for its classes."""
    findings = [finding for record in records for finding in record.findings]
    try:
        spelling = {
            name: min(choose_labels([name], classes.values())) for name in {each.label for each in findings}
        }
    except UsageError as error:
        raise CvtoolError(
            f"{path} does not fit the training data: {error}; match them with `cvtool convert --rename`"
        ) from error
    for finding in findings:
        finding.label = spelling[finding.label]


def _usable(records: list[Record], path: str) -> list[Record]:
    if failed := [record.path for record in records if record.error]:
        log.warning(f"{path}: left out the error records of {examples(failed)}")
    if missing := [record.path for record in records if not record.error and not os.path.isfile(record.file)]:
        raise CvtoolError(f"{path}: images are missing: {examples(missing)}; name their folder with --images")
    records = [record for record in records if not record.error]
    for record in records:
        if record.labels is None and not (record.width and record.height):
            with blaming(record.file):
                frame_of(record)  # which gives it its size
    return records


def frame_of(record: Record) -> Frame:
    frame = frame_at(record.file, record.frame)
    frame.give_size_to(record)
    return frame
