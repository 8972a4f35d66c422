"""YOLO: a text file of boxes or polygons for each image, in fractions of its size."""

import os
import re
from typing import Any

import msgspec

from cvtool.errors import InputError
from cvtool.formats.datasets.class_names import NAME_FILES, read_class_names
from cvtool.formats.datasets.dataset import Dataset, blaming, log
from cvtool.formats.datasets.polygons import bounds, box_outline, fill
from cvtool.formats.datasets.tree import Tree, files_below, picture_size, read_lines
from cvtool.records import Object, Record
from cvtool.wording import examples

_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,]+[-+.\de]+){4}")
_SETTINGS_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_FURTHEST_OUT = 2
"""No fraction of an image's size is this large; such a number is in pixels."""


class Settings(msgspec.Struct):
    names: list[Any] | dict[int, Any] | None = None
    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    kpt_shape: Any = None


def recognises(tree: Tree) -> bool:
    if not os.path.isdir(tree.path):
        return bool(tree.ending_in(".yaml", ".yml"))
    return any(map(_starts_with_row, _label_files(tree))) or any(
        os.path.isfile(os.path.join(tree.root, name)) for name in _SETTINGS_FILES
    )


def read(tree: Tree) -> Dataset:
    settings, folder = _read_settings(tree)
    places = _follow_settings(settings, folder, tree)
    pictures = tree.pictures()
    for its_part, place in places:
        if os.path.isfile(place):
            tree.read_part_list(place, its_part, pictures)
        else:
            for picture in files_below(place):
                tree.listed_parts[picture].append(its_part)
    if not places:
        tree.read_part_lists(pictures)
    labels = _labels_of(pictures, tree)
    names = dict(enumerate(settings.names)) if isinstance(settings.names, list) else settings.names
    classes = {
        index: str(name) for index, name in (names or dict(enumerate(read_class_names(tree).names))).items()
    }
    sizes = {true.file: (true.width, true.height) for true in tree.about.records} if tree.about else {}
    if settings.kpt_shape:
        log.warning(f"{tree.path}: left out the keypoints")
    records = []
    for picture in pictures:
        label = labels.get(picture)
        if tree.wants(part := tree.part_of(picture, label or picture)):
            width, height = sizes.get(picture, (None, None))
            if not width or not height:
                width, height = picture_size(picture)
            objects = _read_objects(label, width, height, classes, bool(settings.kpt_shape)) if label else []
            records.append(Record.about(picture, part=part, width=width, height=height, objects=objects))
    if not classes:
        classes = _numbered_classes(records, tree)
    return Dataset(records, classes)


def _label_files(tree: Tree) -> list[str]:
    files = [
        file for file in tree.files if file.endswith(".txt") and os.path.basename(file) not in NAME_FILES
    ]
    return [file for file in files if not tree.is_part_list(file)]


def _starts_with_row(file: str) -> bool:
    with open(file, "rb") as text:
        return bool(_ROW.match(text.read(200)))


def _read_settings(tree: Tree) -> tuple[Settings, str]:
    """data.yaml, and the folder that it is in."""
    others = [file for file in tree.ending_in(".yaml", ".yml") if not tree.folders_of(file)]
    file = (
        tree.path if os.path.isfile(tree.path) else tree.nearby(*_SETTINGS_FILES) or next(iter(others), None)
    )
    if file is None:
        return Settings(), tree.root
    import yaml

    with blaming(file):
        try:
            # The base loader keeps classes called "no" or "007" as they are spelled.
            content = yaml.load("\n".join(read_lines(file)), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(" ".join(str(error).split())) from error
        return msgspec.convert(content, Settings, strict=False, str_keys=True), os.path.dirname(file)


def _follow_settings(settings: Settings, folder: str, tree: Tree) -> list[tuple[str, str]]:
    """Each part with its folder or list file. Their files join the tree, wherever they are."""
    if os.path.normpath(folder) != os.path.normpath(tree.root):
        return []  # the user named one part of the set
    places = []
    for part, entries in (("train", settings.train), ("val", settings.val), ("test", settings.test)):
        for entry in filter(None, [entries] if isinstance(entries, str) else entries or ()):
            # Roboflow writes ../train/images for ./train/images, and `path` is often of another machine.
            tried = [entry.removeprefix("../"), os.path.join(settings.path or "", entry), entry]
            found = (os.path.join(tree.root, os.path.normpath(each)) for each in tried)
            if place := next(filter(os.path.exists, found), None):
                places.append((part, place))
            else:
                log.warning(f"{tree.path}: its {part} part, {entry}, does not exist")
    if os.path.isfile(tree.path) and places and all(os.path.isdir(place) for _, place in places):
        twins = ["labels".join(place.rsplit("images", 1)) for _, place in places]
        folders = {*(place for _, place in places), *filter(os.path.isdir, twins)}
        tree.files = sorted({file for each in folders for file in files_below(each)})
    return places


def _labels_of(pictures: list[str], tree: Tree) -> dict[str, str]:
    pairs = tree.pair(_label_files(tree), pictures)
    if orphans := [label for label, picture in pairs.items() if not picture and _starts_with_row(label)]:
        if not tree.about:
            raise InputError(
                f"there is no image for {examples(orphans)}; if they are elsewhere, use --images"
            )
        log.warning(f"left out predictions for images that are not in the truth: {examples(orphans)}")
    if not pictures:
        raise InputError(f"{tree.path}: found no images; name their folder with --images")
    labels: dict[str, str] = {}
    for label, picture in pairs.items():
        if picture and labels.setdefault(picture, label) != label:
            raise InputError(f"{labels[picture]} and {label} both label {picture}; name one of their folders")
    return labels


def _read_objects(file: str, width: int, height: int, classes: dict[int, str], is_pose: bool) -> list[Object]:
    objects = []
    for number, line in enumerate(read_lines(file), 1):
        if cells := line.partition("#")[0].split():
            try:
                objects.append(_object(cells[:5] if is_pose else cells, width, height, classes))
            except (ValueError, InputError) as error:
                raise InputError(f"{file}, line {number}: {error}") from error
    return objects


def _object(cells: list[str], width: int, height: int, classes: dict[int, str]) -> Object:
    index, *numbers = map(float, cells)
    score = numbers.pop() if len(numbers) % 2 else None
    if cells[-1].isdecimal():  # a track's id, as CVAT appends it
        score = None
    if len(numbers) < 4 or not index.is_integer() or index < 0:
        raise InputError("expected a class number, then a box or a polygon")
    if classes and index not in classes:
        raise InputError(
            f"class {index:.0f} is out of range for the {len(classes)} classes; "
            "they count from 0, in data.yaml or classes.txt"
        )
    if max(numbers) > _FURTHEST_OUT:
        raise InputError(
            f"{max(numbers):g} is not a fraction of the image's size; YOLO's coordinates run from 0 to 1"
        )
    mask = None
    if len(numbers) == 4:
        x, y, across, down = numbers
        left, right = round((x - across / 2) * width, 3), round((x + across / 2) * width, 3)
        box = left, round((y - down / 2) * height, 3), right, round((y + down / 2) * height, 3)
    else:
        polygon = [round(value * (height if place % 2 else width), 2) for place, value in enumerate(numbers)]
        box = bounds([polygon])
        mask = None if polygon == box_outline(box) else fill([polygon], width, height)
    return Object(label=classes.get(int(index), ""), class_id=int(index), score=score, box=box, mask=mask)


def _numbered_classes(records: list[Record], tree: Tree) -> dict[int, str]:
    """With no names of their own, classes take those of the truth, in order, or else their numbers."""
    known = dict(enumerate(name for _, name in sorted(tree.about.classes.items()))) if tree.about else {}
    objects = [each for record in records for each in record.objects or ()]
    classes = {index: str(index) for index in sorted({each.class_id or 0 for each in objects})} | known
    for each in objects:
        each.label = classes[each.class_id or 0]
    source = "taken to be the truth's, in order" if known else "named by their numbers"
    log.warning(f"{tree.path} has no data.yaml or classes.txt, so its classes are {source}")
    return classes
