"""The base of the data set formats. They list every class, so labels are written at the end."""

import os
import shutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import msgspec

from cvtool.formats.datasets.dataset import log
from cvtool.formats.datasets.tree import IMAGE_FOLDERS, part_named
from cvtool.formats.line_log import storable, stored_name
from cvtool.formats.output import Output
from cvtool.formats.writer import Result, Writer
from cvtool.media.frame import Frame
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.records import ClassTable, Object, Record
from cvtool.regions import objects_in
from cvtool.wording import examples, listed

_NOTES = msgspec.json.Decoder(tuple[str, Record])


@dataclass
class Example:
    record: Record
    name: PurePath
    """Of its image, below the folder of images."""
    size: tuple[int, int]
    objects: list[Object]


class DatasetWriter(Writer):
    name: str
    holds: frozenset[str]
    """Which of the things that `_count_losses` names the format can hold."""

    label_folders: tuple[str, ...] = ()

    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        self.examples: list[Example] = []
        self.lost: Counter[str] = Counter()
        self._absent: list[str] = []

    @abstractmethod
    def image_folder(self, part: str | None) -> PurePath: ...

    @abstractmethod
    def write_labels(self, classes: dict[str, int]) -> None:
        """`classes` gives each name's id, in the order of the ids."""

    def prepare(self, result: Result) -> None:
        if self.output.folder and result.frame and result.record.frame is not None:
            result.prepared = _as_jpeg(result.frame)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        finder = None
        for result in results:
            record = result.record
            if record.error is not None:
                continue
            if record.part:
                record.part = part_named(record.part) or "train"
            name, frame = source.name, result.frame
            is_extracted = self.output.folder and (record.frame is not None or source.path == STANDARD_STREAM)
            if frame is None and (is_extracted or not (record.width and record.height)):
                from cvtool.media.reading import FrameFinder

                finder = finder or FrameFinder(source)
                frame = finder.at(record.frame)
                record.width, record.height = frame.size
            if self.output.folder:
                jpeg = (result.prepared or _as_jpeg(frame)) if frame and is_extracted else None
                name = self._place_image(source, record, jpeg)
            self._add(record, name)
            self.keep((storable(str(name)), record))

    def restore(self, note: bytes) -> None:
        name, record = _NOTES.decode(note)
        self._add(record, PurePath(stored_name(name)))

    def _add(self, record: Record, name: PurePath) -> None:
        assert record.width and record.height
        self.examples.append(Example(record, name, (record.width, record.height), objects_in(record)))

    def finish(self) -> None:
        ids = {name: class_id for class_id, name in sorted(self.classes.items(), reverse=True)}
        for label in sorted({each.label for one in self.examples for each in one.objects} - ids.keys()):
            ids[label] = max(ids.values(), default=0) + 1
        self._count_losses()
        self.write_labels(dict(sorted(ids.items(), key=lambda entry: entry[1])))
        # Every prediction has a score, so only a conversion has reason to remark on it.
        if scores := self.lost.pop("scores", 0):
            log.info(f"{self.name} cannot hold scores ({scores:,})")
        if self.lost.total():
            log.warning(f"{self.name} cannot hold, so these were dropped: {listed(self.lost)}")
        if self._absent:
            log.warning(
                f"images that were not found, and so not copied: {examples(self._absent)}; "
                "name their folder with --images"
            )
        if not self.output.folder and any(one.record.frame is not None for one in self.examples):
            log.warning(
                "other tools cannot open frames inside a video; give -o a folder to get them as images"
            )
        folders = (self.image_folder(None).parts[0], *self.label_folders)
        if self.output.folder and (strays := self.output.strays(*folders)):
            log.warning(
                f"{self.output.folder} still holds older files, now part of the set: {examples(strays)}"
            )

    def save(self, name: PurePath | str, content: bytes) -> None:
        """As `name` in the folder, or else as the run's one file."""
        if self.output.folder:
            self.output.save(PurePath(name), content)
        else:
            self.output.send(content)

    def _place_image(self, source: Source, record: Record, jpeg: bytes | None) -> PurePath:
        """Copies the image, or saves `jpeg`, under a stem that no other image has."""
        name, folder = source.name, self.image_folder(record.part)
        while record.part and len(name.parts) > 1 and _is_layout(name.parts[0]):
            name = PurePath(*name.parts[1:])
        if jpeg:
            number = "" if record.frame is None else f"_{record.frame:06d}"
            name = name.with_name(f"{name.stem}{number}.jpg")
            record.frame = record.time = None
        stem = self.output.claim(folder / name.with_suffix(".label"), ".label", is_file=False).stem
        if stem != name.stem:
            name = name.with_name(stem + name.suffix)
        target = folder / name
        if jpeg:
            with self.output.create(target) as file:
                file.write(jpeg)
        elif os.path.isfile(source.path):
            with source.open()[0] as original, self.output.create(target) as file:
                shutil.copyfileobj(original, file)
        else:
            self._absent.append(source.path)
        return name

    def _count_losses(self) -> None:
        if "crowd regions" not in self.holds:
            for one in self.examples:
                singles = [each for each in one.objects if not each.crowd]
                self.lost["crowd regions"] += len(one.objects) - len(singles)
                one.objects = singles
        objects = [each for one in self.examples for each in one.objects]
        counts = {
            "masks": sum(each.mask is not None for each in objects),
            "scores": sum(each.score is not None for each in objects),
            "track ids": sum(each.track_id is not None for each in objects),
            "difficult flags": sum(each.difficult for each in objects),
            "whole-image labels": sum(len(one.record.labels or ()) for one in self.examples),
        }
        self.lost.update({what: count for what, count in counts.items() if what not in self.holds})


def _is_layout(folder: str) -> bool:
    return bool(part_named(folder)) or folder.lower() in IMAGE_FOLDERS


def _as_jpeg(frame: Frame) -> bytes:
    from cvtool.media.image_writer import encoded

    return encoded(frame.picture(), ".jpg", None)
