"""The videos that a run trains on: found, checked, and cut into pieces."""

import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import PurePath

from av.video.frame import PictureType

from cvtool.errors import CvtoolError, InputError
from cvtool.formats.datasets.dataset import log
from cvtool.formats.datasets.kinetics import LIST_SUFFIXES, listed_videos
from cvtool.formats.datasets.tree import files_below
from cvtool.media.frame import Size
from cvtool.media.kinds import VIDEO_SUFFIXES, is_image
from cvtool.media.source import Source
from cvtool.media.timeline import Timeline, reopener
from cvtool.motion.vectors import EXPORTING_CODECS
from cvtool.records import ClassTable, Record
from cvtool.training.data import Data, Limit, read_data
from cvtool.training.settings import Settings
from cvtool.wording import examples

_PIECE_SECONDS = 5
_MOST_HELD_OUT = 16
_FEWEST_CHECKED = 64
_NO_LIMIT = Limit()


@dataclass(frozen=True)
class VideoFile:
    file: str
    timeline: Timeline
    size: Size
    has_vectors: bool
    can_seek: bool

    def pieces(self, span: int) -> list["Piece"]:
        """Of equal length: long enough for a clip of `span` frames to start at many places."""
        total = self.timeline.count
        count = max(1, total // max(2 * span, round(_PIECE_SECONDS * self.timeline.rate)))
        edges = (index * total // count for index in range(count + 1))
        return [Piece(self, first, last - first) for first, last in pairwise(edges)]


@dataclass(frozen=True)
class Piece:
    video: VideoFile
    first: int
    count: int


@dataclass
class VideoData(Data):
    """Without labels, all videos are in `train` unless --val names others."""

    videos: dict[str, VideoFile] = field(default_factory=dict)
    skipped: int = 0

    @property
    def summary(self) -> str:
        minutes = sum(video.timeline.count / video.timeline.rate for video in self.videos.values()) / 60
        parts = f"{len(self.train):,} training" + (f" and {len(self.val):,} validation" if self.val else "")
        return f"{parts} videos of {minutes:,.1f} minutes" + (
            f" ({self.skipped:,} skipped)" * bool(self.skipped)
        )

    def pieces(self, span: int) -> tuple[list[Piece], list[Piece]]:
        """For training and for validation: a few of --val's, or else a few held out."""
        train, val = (
            [piece for record in part for piece in self.videos[record.file].pieces(span)]
            for part in (self.train, self.val)
        )
        chance = random.Random(0)
        if val:
            return train, chance.sample(val, min(len(val), 4 * _MOST_HELD_OUT))
        held_out = chance.sample(train, min(_MOST_HELD_OUT, max(1, len(train) // 10)))
        return [piece for piece in train if piece not in held_out] or train, held_out


def read_labelled(path: str, settings: Settings, threads: int, limit: Limit = _NO_LIMIT) -> VideoData:
    check = _Check(threads, limit)
    data = read_data(path, settings, check.sift)
    filmed = {label.label for record in (*data.train, *data.val) for label in record.labels or ()}
    classes = {class_id: name for class_id, name in data.classes.items() if name in filmed}
    return check.result(data.train, data.val, classes)


def read_unlabelled(path: str, settings: Settings, threads: int, limit: Limit = _NO_LIMIT) -> VideoData:
    val, check = _found(settings.val) if settings.val else [], _Check(threads, limit)
    held_out = {os.path.realpath(record.file) for record in val}
    found = [record for record in _found(path) if not val or os.path.realpath(record.file) not in held_out]
    train, usable = check.sift(found, val)
    if not train or (val and not usable):
        raise CvtoolError(
            f"{settings.val if train else path} has no video to use; name a folder or list of videos"
        )
    return check.result(train, usable, {})


class _Check:
    """Finds the videos that start well, and reports the others."""

    def __init__(self, threads: int, limit: Limit) -> None:
        self._threads, self._limit = threads, limit
        self._videos: dict[str, VideoFile] = {}
        self._seen = self._skipped = self._total = 0

    def sift(self, train: list[Record], val: list[Record]) -> tuple[list[Record], list[Record]]:
        records, groups = _evenly_mixed(train, val)
        self._total, fewest, images = len(records), max(_FEWEST_CHECKED, 2 * groups), []
        for record, found in self._examined(records[: self._limit.files]):
            self._seen += 1
            if isinstance(found, VideoFile):
                self._videos[record.file] = found
            else:
                self._skipped += 1
                if found is None:
                    images.append(record.path)
                else:
                    log.warning(f"{record.path}: skipped: {found}")
            if len(self._videos) >= fewest and time.monotonic() > self._limit.deadline:
                break
        if images:
            log.warning(f"skipped images, as this trains on videos: {examples(sorted(images))}")
        if self._seen < self._total:
            log.warning(
                f"this run uses {self._seen:,} of the {self._total:,} videos, picked at random: "
                "--max-time left no time to check more"
            )
        train, val = ([record for record in part if record.file in self._videos] for part in (train, val))
        return train, val

    def result(self, train: list[Record], val: list[Record], classes: ClassTable) -> VideoData:
        checked = self._seen if self._seen < self._total else None
        return VideoData(train, val, classes, self._videos, self._skipped, checked_files=checked)

    def _examined(self, records: Sequence[Record]) -> Iterator[tuple[Record, VideoFile | InputError | None]]:
        """A few at a time, so that stopping wastes little."""
        pool, at_once = ThreadPoolExecutor(self._threads), 16 * self._threads
        try:
            for some in (records[first : first + at_once] for first in range(0, len(records), at_once)):
                yield from zip(some, pool.map(_examined, some), strict=True)
        finally:
            pool.shutdown(cancel_futures=True)


def _evenly_mixed(*parts: Sequence[Record]) -> tuple[list[Record], int]:
    """An order of which any start is a fair sample, with two of each class in each part first; and the
    number of such groups."""
    groups = defaultdict(list)
    for index, part in enumerate(parts):
        for record in random.Random(0).sample(part, len(part)):
            groups[index, record.labels[0].label if record.labels else None].append(record)
    turns = [
        (max(0, place - 1) / len(group), record)
        for group in groups.values()
        for place, record in enumerate(group)
    ]
    return [record for _, record in sorted(turns, key=lambda turn: turn[0])], len(groups)


def _found(path: str) -> list[Record]:
    if not os.path.exists(path):
        raise CvtoolError(f"{path}: no such file or folder")
    if os.path.isdir(path):
        files = [file for file in files_below(path) if PurePath(file).suffix.lower() in VIDEO_SUFFIXES]
    else:
        files = listed_videos(path) if path.lower().endswith(LIST_SUFFIXES) else [path]
    return [Record.about(file) for file in files]


def _examined(record: Record) -> VideoFile | InputError | None:
    """None for an image."""
    source = Source(record.file, PurePath(record.file))
    try:
        file, signature = source.open()
        with file:
            if is_image(signature, source.suffix):
                return None
            if not file.seekable():
                raise InputError("a pipe cannot be read again and again; save it to a file")
            reopen = reopener(file)
            video = reopen()
            first = list(islice(video.frames(), 2))
            is_predicted = first[-1].decoded.pict_type != PictureType.I
            has_vectors = is_predicted and video.decoder.codec.canonical_name in EXPORTING_CODECS
            timeline = Timeline.of(video if video.stated_seconds else reopen())
            return VideoFile(record.file, timeline, first[0].size, has_vectors, bool(video.stated_seconds))
    except InputError as error:
        return error
