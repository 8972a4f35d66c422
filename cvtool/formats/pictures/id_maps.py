"""The `masks` format: a picture of ids for each input, and legend.csv to say what each id is."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import PurePath
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.errors import InputError
from cvtool.formats.datasets.mask_files import LEGEND
from cvtool.formats.line_log import storable, stored_name
from cvtool.formats.output import Output
from cvtool.formats.palette import Colour, class_colour, numbered_colour
from cvtool.formats.pictures.pieces import frame_tag, masks_of
from cvtool.formats.text import csv_lines, csv_path
from cvtool.formats.writer import Result, Writer
from cvtool.masks import paint_ids
from cvtool.media.image import ImageFrame
from cvtool.media.image_writer import save_picture
from cvtool.media.source import Source
from cvtool.records import ClassTable, Label, Record

if TYPE_CHECKING:
    import av

_COLUMNS = ("file", "frame", "value", "label", "class_id", "score", "colour")
_BLACK = (0, 0, 0)
_PALETTE_SIZE, _MOST_VALUES = 256, 65536

Ids = NDArray[np.uint8 | np.uint16]


class _Picture(msgspec.Struct):
    """What the legend needs to know of one."""

    file: str
    frame: int | None
    by_class: bool | None
    labels: list[Label]


class IdMapWriter(Writer):
    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        self._legend = output.enter_context(output.create(PurePath(LEGEND)))
        self._legend.write(csv_lines([_COLUMNS]))
        self._by_class: bool | None = None
        self._waiting: list[tuple[Record, PurePath]] = []
        self._class_values: dict[str, int] = {}
        # 0 is the usual value for "nothing", but some models have a class 0.
        self._unlabelled = 0 if 0 not in classes else 255 if max(classes) < 255 else _MOST_VALUES - 1

    def write(self, source: Source, results: Iterator[Result]) -> None:
        good = (result for result in results if result.record.error is None)
        for result in good:
            if not isinstance(result.frame, ImageFrame):
                self._write_video(self.output.claim(source.name, ".mov"), result, good)
                continue
            tagged = source.name.with_stem(source.name.stem + frame_tag(result.record))
            self._waiting.append((result.record, self.output.claim(tagged, ".png")))
            if _is_by_class(result.record) is not None or self._by_class is not None:
                self._write_waiting()

    def restore(self, note: bytes) -> None:
        self._enter(msgspec.json.decode(note, type=_Picture))

    def finish(self) -> None:
        self._by_class = self._by_class is not False
        if self._by_class:
            self._list_classes()
        self._write_waiting()

    def _write_waiting(self) -> None:
        """Latest first: an empty picture does not tell what kind of ids the run has, but a later one does."""
        while self._waiting:
            record, name = self._waiting.pop()
            ids, palette = self._paint(record, name)
            picture = Image.fromarray(ids)
            if ids.dtype == np.uint8:
                picture.putpalette(bytes(chain.from_iterable(palette)))
            with self.output.create(name) as file:
                save_picture(file, ".png", picture)

    def _write_video(self, name: PurePath, first: Result, rest: Iterator[Result]) -> None:
        from cvtool.media.video import VideoFrame  # FFmpeg is slow to load
        from cvtool.media.video_writer import VideoWriter, lossless

        with self.output.create(name) as file:
            video = None
            for result in chain([first], rest):
                frame = cast(VideoFrame, result.frame)
                ids, palette = self._paint(result.record, name)
                if video is None:
                    dtype = ids.dtype
                    video = VideoWriter(
                        file, ".mov", frame, lossless("pal8" if dtype == np.uint8 else "gray16be")
                    )
                if ids.dtype.itemsize > dtype.itemsize:
                    raise InputError(
                        f"frame {frame.index} needs 16-bit ids, but the first was written with 8; "
                        "use --to jsonl"
                    )
                ids = np.array(
                    Image.fromarray(ids.astype(dtype)).resize(video.size, Image.Resampling.NEAREST)
                )
                video.add(_video_frame(ids, palette), frame)
            assert video
            video.close()

    def _paint(self, record: Record, name: PurePath) -> tuple[Ids, list[Colour]]:
        """The ids of one picture, and the colours of the first 256."""
        masks = masks_of(record)
        labels = [
            Label(label=each.label, class_id=each.class_id, score=each.score) for each in record.findings
        ]
        picture = _Picture(storable(str(name)), record.frame, _is_by_class(record), labels)
        values, background, colours = self._enter(picture)
        if picture.by_class is not None:
            self.keep(picture)
        if (highest := max([background, *colours])) >= _MOST_VALUES:
            raise InputError(
                f"has more than {_MOST_VALUES - 1:,} objects, which a 16-bit PNG cannot number; "
                "use --to coco or jsonl"
            )
        assert record.width and record.height
        ids = np.full(
            (record.height, record.width), background, np.uint8 if highest < _PALETTE_SIZE else np.uint16
        )
        paint_ids(masks, values, ids)
        return ids, [colours.get(value, _BLACK) for value in range(_PALETTE_SIZE)]

    def _enter(self, picture: _Picture) -> tuple[Sequence[int], int, dict[int, Colour]]:
        """Adds to the legend. Gives the value of each label, that of the rest, and the values' colours."""
        if picture.by_class is not None:
            self._by_class = picture.by_class
        if self._by_class or (self._by_class is None and 0 in self.classes):
            self._list_classes()
            values = [self._class_value(each.label, each.class_id) for each in picture.labels]
            colours = {value: class_colour(label) for label, value in self._class_values.items() if label}
            return values, self._unlabelled, colours
        file = csv_path(stored_name(picture.file))
        colours = {value: numbered_colour(value) for value in range(1, len(picture.labels) + 1)}
        self._legend.write(
            csv_lines(
                [file, picture.frame, value, each.label, each.class_id, each.score, _hex(colour)]
                for (value, colour), each in zip(colours.items(), picture.labels, strict=True)
            )
        )
        return list(colours), 0, colours

    def _list_classes(self) -> None:
        """Once: the unlabelled value and every known class, whether or not it is ever found."""
        if "" not in self._class_values:
            self._class_values[""] = self._unlabelled
            self._legend.write(csv_lines([["", "", self._unlabelled, "", "", "", _hex(_BLACK)]]))
            for class_id, label in self.classes.items():
                self._class_value(label, class_id)

    def _class_value(self, label: str, class_id: int | None) -> int:
        """The class's id, unless it has none or that cannot be used; then the lowest free value."""
        if label not in self._class_values:
            taken = set(self._class_values.values())
            usable = class_id is not None and 0 <= class_id < _MOST_VALUES and class_id not in taken
            free = (value for value in count(1) if value not in taken and value not in self.classes)
            value = self._class_values[label] = cast(int, class_id) if usable else next(free)
            self._legend.write(csv_lines([["", "", value, label, class_id, "", _hex(class_colour(label))]]))
        return self._class_values[label]


def _is_by_class(record: Record) -> bool | None:
    """Whether ids are those of classes rather than of objects; None if the record does not show."""
    if record.objects is not None:
        return False
    return all(segment.thing is None for segment in record.segments) if record.segments else None


def _hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def _video_frame(ids: Ids, palette: list[Colour]) -> "av.VideoFrame":
    import av

    if ids.dtype == np.uint16:
        return av.VideoFrame.from_ndarray(ids.astype(np.uint16), "gray16be")
    opaque = np.array([(255, *colour) for colour in palette], np.uint8)
    return av.VideoFrame.from_ndarray((ids.astype(np.uint8, copy=False), opaque), "pal8")
