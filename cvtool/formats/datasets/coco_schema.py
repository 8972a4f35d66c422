"""The parts of COCO's JSON that its readers and its writer share."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import Dataset, blaming
from cvtool.formats.datasets.tree import Tree, files_below, part_named, picture_size, stem_of
from cvtool.records import Polygon, Record

Id = int | str


class Image(Struct, omit_defaults=True, gc=False):
    id: Id
    file_name: str = ""
    width: int | float | None = None
    height: int | float | None = None
    coco_url: str | None = None
    part: str | None = None
    frame: int | None = None
    time: float | None = None


class Category(Struct, omit_defaults=True):
    id: Id
    name: str
    supercategory: str | None = None
    isthing: int | bool | None = None


class Rle(Struct, gc=False):
    size: tuple[int, int]
    counts: str | list[int]


class Annotation(Struct, kw_only=True, omit_defaults=True, gc=False):
    id: Id | None = None
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    area: int | float | None = None
    segmentation: list[Polygon | float] | Rle | None = None
    iscrowd: int | bool | None = None
    score: float | None = None
    difficult: int | bool = False
    attributes: Any = None
    keypoints: Any = None


class Header(Struct, kw_only=True):
    info: Any = None
    images: list[Image]
    categories: list[Category]


def class_table(categories: Iterable[Category]) -> dict[int, str]:
    return {int(category.id): category.name for category in categories}


def part_in_name(file: str) -> str | None:
    """val, for instances_val2017.json."""
    return next(filter(None, map(part_named, re.split(r"[_. ]", stem_of(file)))), None)


def blank_records(tree: Tree, file: str, header: Header) -> dict[str, Record]:
    """A record for each image, by its id as text: files mix 7 with "7"."""
    names = [(image.file_name or (image.coco_url or "").rpartition("/")[2]) for image in header.images]
    names = [
        name.replace("\\", "/") or str(image.id) for name, image in zip(names, header.images, strict=True)
    ]
    locate = _locator(tree, file, header, names)
    part = part_in_name(file) or tree.part_of(file)
    records = {}
    for image, name in zip(header.images, names, strict=True):
        if str(image.id) in records:
            raise InputError(f"two images have the id {image.id}; give each its own")
        record = records[str(image.id)] = Record.about(
            locate(name), id=image.id, part=image.part or part, frame=image.frame, time=image.time
        )
        if image.width and image.height and min(image.width, image.height) >= 1:
            record.width, record.height = int(image.width), int(image.height)
        elif os.path.isfile(record.file):
            record.width, record.height = picture_size(record.file)
    return records


def read_each(files: dict[str, bytes], read: Callable[[str, bytes], Dataset], path: str) -> Dataset:
    """Several files, such as one for each part, as one data set. Classes are matched by name."""
    if not files:
        raise InputError(f"{path} holds no COCO file of that kind; check --from")
    records: list[Record] = []
    classes: dict[int, str] = {}
    file_of: dict[str, str] = {}
    for file, content in files.items():
        with blaming(file):
            dataset = read(file, content)
        if len(files) == 1:
            return dataset
        for class_id, name in dataset.classes.items():
            if name not in classes.values():
                classes[max(classes) + 1 if class_id in classes else class_id] = name
        ids = {name: class_id for class_id, name in classes.items()}
        for record in dataset.records:
            if file_of.setdefault(record.path, file) != file and os.path.exists(record.file):
                raise InputError(
                    f"{file_of[record.path]} and {file} both label {record.path}; name one of them"
                )
            for finding in record.findings:
                finding.class_id = ids[finding.label]
            records.append(record)
    return Dataset(records, classes)


def _locator(tree: Tree, file: str, header: Header, names: list[str]) -> Callable[[str], str]:
    """COCO files do not say where their images are, so this tries the places where people keep them."""
    here, stem = os.path.dirname(file), stem_of(file)
    endings = [stem.rpartition("_")[2], stem, ""]
    if tree.images:
        folders = [os.path.join(tree.images, ending) for ending in endings]
    else:
        noted = header.info.get("image_folder") if isinstance(header.info, dict) else None
        folders = [os.path.join(here, noted)] if isinstance(noted, str) else []
        folders += [
            os.path.join(base, images, ending)
            for base in (here, os.path.join(here, os.pardir))
            for images in ("images", "", "data", "JPEGImages")
            for ending in endings
        ]
        folders.append("")
    sample = names[:: len(names) // 8 + 1]

    def hits(folder: str) -> int:
        return sum(os.path.isfile(os.path.normpath(os.path.join(folder, name))) for name in sample)

    best = max(folders, key=hits)
    if hits(best):
        return lambda name: os.path.normpath(os.path.join(best, name))
    by_name: dict[str, str | None] = {}
    for picture in files_below(tree.images) if tree.images else ():
        by_name[os.path.basename(picture)] = None if os.path.basename(picture) in by_name else picture
    return lambda name: by_name.get(os.path.basename(name)) or os.path.join(tree.images or here, name)
