"""The videos that a run trains on: found, checked, and cut into pieces."""

import os
import random
from collections.abc import Sequence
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
from cvtool.records import Record
from cvtool.training.data import Data, read_data
from cvtool.training.settings import Settings
from cvtool.wording import examples

_PIECE_SECONDS = 5
_MOST_HELD_OUT = 16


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


def read_labelled(path: str, settings: Settings, threads: int) -> VideoData:
    data = read_data(path, settings)
    videos = _checked([*data.train, *data.val], threads)
    train, val = ([record for record in part if record.file in videos] for part in (data.train, data.val))
    if not train or not val:
        raise CvtoolError(
            f"{path} has {len(train)} training and {len(val)} validation videos that can be read"
        )
    filmed = {label.label for record in (*train, *val) for label in record.labels or ()}
    classes = {class_id: name for class_id, name in data.classes.items() if name in filmed}
    return VideoData(train, val, classes, videos, len(data.train) + len(data.val) - len(train) - len(val))


def read_unlabelled(path: str, settings: Settings, threads: int) -> VideoData:
    val = _found(settings.val) if settings.val else []
    held_out = {os.path.realpath(record.file) for record in val}
    found = [record for record in _found(path) if os.path.realpath(record.file) not in held_out]
    videos = _checked([*found, *val], threads)
    train, usable = ([record for record in part if record.file in videos] for part in (found, val))
    if not train or (val and not usable):
        raise CvtoolError(f"{settings.val if train else path} has no video to use")
    return VideoData(train, usable, {}, videos, len(found) + len(val) - len(train) - len(usable))


def _found(path: str) -> list[Record]:
    if not os.path.exists(path):
        raise CvtoolError(f"{path}: no such file or folder")
    if os.path.isdir(path):
        files = [file for file in files_below(path) if PurePath(file).suffix.lower() in VIDEO_SUFFIXES]
        files = [file for file in files if os.path.isfile(file) or not os.path.exists(file)]  # no pipes
    else:
        files = listed_videos(path) if path.lower().endswith(LIST_SUFFIXES) else [path]
    return [Record.about(file) for file in files]


def _checked(records: Sequence[Record], threads: int) -> dict[str, VideoFile]:
    """Those that start well. The others are reported."""
    videos, images = {}, []
    pool = ThreadPoolExecutor(threads)
    try:
        for record, found in zip(records, pool.map(_examined, records), strict=True):
            if isinstance(found, VideoFile):
                videos[record.file] = found
            elif found is None:
                images.append(record.path)
            else:
                log.warning(f"{record.path}: skipped: {found}")
    finally:
        pool.shutdown(cancel_futures=True)
    if images:
        log.warning(f"skipped images, as this trains on videos: {examples(images)}")
    return videos


def _examined(record: Record) -> VideoFile | InputError | None:
    """None for an image."""
    source = Source(record.file, PurePath(record.file))
    try:
        file, signature = source.open()
        with file:
            if is_image(signature, source.suffix):
                return None
            if not file.seekable():
                raise InputError("a pipe cannot be read again and again")
            reopen = reopener(file)
            video = reopen()
            first = list(islice(video.frames(), 2))
            is_predicted = first[-1].decoded.pict_type != PictureType.I
            has_vectors = is_predicted and video.decoder.codec.canonical_name in EXPORTING_CODECS
            timeline = Timeline.of(video if video.stated_seconds else reopen())
            return VideoFile(record.file, timeline, first[0].size, has_vectors, bool(video.stated_seconds))
    except InputError as error:
        return error
