"""What the formats that take a picture apart have in common."""

import re
from pathlib import PurePath

from cvtool.errors import InputError
from cvtool.media.source import Source
from cvtool.records import Label, Mask, Record

_LONGEST_NAME_BYTES = 200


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
