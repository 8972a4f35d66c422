"""What the formats that take a picture apart have in common."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

from PIL import Image

from cvtool.errors import InputError
from cvtool.formats.writer import PreparingWriter, Result
from cvtool.media.frame import Frame
from cvtool.media.image_writer import encoded
from cvtool.media.source import Source
from cvtool.records import Label, Mask, Record

_LONGEST_NAME_BYTES = 200


class PieceWriter(PreparingWriter[Iterator[bytes | None]]):
    """Writes a file for each finding."""

    @abstractmethod
    def suffix(self, frame: Frame) -> str: ...

    @abstractmethod
    def pieces(self, record: Record, picture: Image.Image) -> Iterator[Image.Image | None]:
        """One for each of the record's findings; None if it covers no pixel."""

    def make(self, record: Record, frame: Frame) -> Iterator[bytes | None]:
        """Once the files take as much memory as the picture, the rest wait until they can be written."""
        pieces = self.pieces(record, frame.picture()) if record.findings else ()
        files = (
            encoded(piece, self.suffix(frame), frame.colour_profile) if piece else None for piece in pieces
        )
        ready, room = [], 4 * frame.pixel_count
        for file in files:
            ready.append(file)
            if (room := room - len(file or b"")) < 0:
                break
        return chain(ready, files)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            if not result.frame:
                continue
            record, suffix = result.record, self.suffix(result.frame)
            for number, (found, content) in enumerate(
                zip(record.findings, self.made_for(result), strict=True), 1
            ):
                if content:
                    name = self.output.claim(piece_name(source, record, number, found.label), suffix)
                    with self.output.create(name) as file:
                        file.write(content)


def masks_of(record: Record) -> list[Mask]:
    """One for each of the record's findings."""
    masks = [found.mask for found in record.findings if not isinstance(found, Label) and found.mask]
    if len(masks) < len(record.findings):
        raise InputError("has boxes without masks; `cvtool instances --boxes` adds them")
    if any(mask.size != (record.height, record.width) for mask in masks):
        raise InputError(f"has a mask that is not of its size, {record.width}×{record.height}")
    return masks


def frame_tag(record: Record) -> str:
    return "" if record.frame is None else f"_f{record.frame:06d}"


def piece_name(source: Source, record: Record, number: int, label: str) -> PurePath:
    """Such as street_2_car.jpg, or clip_f000120_2_car.mp4: the suffix is still the input's."""
    plain_label = re.sub(r"[^\w-]+", "-", label)[:40]
    stem = source.name.stem
    tail = f"{frame_tag(record)}_{number}_{plain_label}"
    while len((stem + tail).encode(errors="replace")) > _LONGEST_NAME_BYTES:
        stem = stem[:-1]
    return source.name.with_name(stem + tail + source.name.suffix)
