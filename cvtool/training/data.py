"""Reads a data set for training: its two parts, checked and decoded before the first step."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePath

import msgspec
from torch import Tensor

from cvtool.errors import CvtoolError, InputError
from cvtool.formats.datasets.dataset import log
from cvtool.formats.datasets.reading import read_dataset
from cvtool.formats.datasets.splitting import assign_parts
from cvtool.media.frame import Frame, settle_size
from cvtool.media.reading import read_frames
from cvtool.media.source import Source
from cvtool.records import ClassTable, Record
from cvtool.wording import examples

_SPLIT = {"train": 80, "val": 20}
_CACHE_BYTES = min(8 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)

Tensors = tuple[Tensor, ...]


@dataclass
class Data:
    train: list[Record]
    val: list[Record]
    classes: ClassTable

    @property
    def fingerprint(self) -> str:
        """Covers the labels, the split and the images' lengths, but not where the set is kept."""
        digest = hashlib.sha256(msgspec.json.encode([self.classes, len(self.train)]))
        for record in (*self.train, *self.val):
            digest.update(msgspec.json.encode([os.path.getsize(record.file), record.frame, record.findings]))
        return digest.hexdigest()


@dataclass(frozen=True)
class DataSource:
    path: str
    format: str | None = None
    val_path: str | None = None

    def read(self, seed: int) -> Data:
        """Uses the set's own split if it has one. A test part is never touched."""
        dataset = read_dataset(self.path, self.format)
        records = _usable(list(dataset.records), self.path)
        train = [record for record in records if record.part in (None, "train")]
        val = [record for record in records if record.part == "val"]
        if self.val_path:
            others = _usable(list(read_dataset(self.val_path, self.format).records), self.val_path)
            val = [record for record in others if record.part == "val"] or others
            held_out = {os.path.realpath(record.file) for record in val}
            train = [record for record in train if os.path.realpath(record.file) not in held_out]
        elif not val and train:
            assign_parts(train, _SPLIT, seed)
            train, val = ([record for record in train if record.part == part] for part in _SPLIT)
        if not train or not val:
            raise CvtoolError(
                f"{self.path} has {len(train)} training and {len(val)} validation images; add more"
            )
        return Data(train, val, dict(sorted(dataset.classes.items())))


def _usable(records: list[Record], path: str) -> list[Record]:
    if failed := [record.path for record in records if record.error]:
        log.warning(f"{path}: left out the error records of {examples(failed)}")
    if missing := [record.path for record in records if not record.error and not os.path.isfile(record.file)]:
        raise CvtoolError(f"{path}: images are missing: {examples(missing)}")
    return [record for record in records if not record.error]


def frame_of(record: Record) -> Frame:
    frames = read_frames(Source(record.file, PurePath(os.path.basename(record.file))))
    frame = next((frame for frame in frames if (frame.index or 0) == (record.frame or 0)), None)
    if frame is None:
        raise InputError(f"has no frame {record.frame}")
    settle_size(record, frame)
    return frame


class Decoded(Sequence[Tensors]):
    """`decode` of each record. All are decoded once at the start, and kept while the budget lasts."""

    def __init__(
        self,
        records: Sequence[Record],
        decode: Callable[[Record], Tensors],
        threads: int,
        budget: int = _CACHE_BYTES,
    ) -> None:
        self._records = records
        self._decode = decode
        self._kept: dict[int, Tensors] = {}
        self._room = budget
        with ThreadPoolExecutor(threads) as pool:
            problems = [problem for problem in pool.map(self._check, range(len(records))) if problem]
        if problems:
            raise CvtoolError(f"cannot train until these are mended or removed: {examples(problems)}")

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Tensors:  # type: ignore[override]
        try:
            return self._kept.get(index) or self._decode(self._records[index])
        except InputError as error:
            raise CvtoolError(f"{self._records[index].path}: {error}") from error

    def _check(self, index: int) -> str | None:
        try:
            tensors = self[index]
        except CvtoolError as error:
            return str(error)
        self._room -= sum(tensor.nbytes for tensor in tensors)
        if self._room >= 0:
            self._kept[index] = tensors
        return None
