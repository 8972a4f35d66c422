"""A folder of images or videos for each class."""

import os

from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.tree import Tree, part_named
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from cvtool.records import Label, Record
from cvtool.wording import examples


def recognises(tree: Tree) -> bool:
    names = {name for _, name in _places(tree).values() if name}
    return len(names) > 1 and not all(map(part_named, names))


def read(tree: Tree) -> Dataset:
    places = _places(tree)
    names = sorted({name for _, name in places.values() if name})
    if not names:
        raise InputError(
            f"{tree.path} has no folders of images or videos; "
            "put the files of each class in a folder named for it"
        )
    if loose := [file for file, (part, name) in places.items() if name is None and tree.wants(part)]:
        log.warning(f"{tree.path}: left out files that are in no class's folder: {examples(loose)}")
    tree.read_part_lists(places)
    ids = {name: class_id for class_id, name in enumerate(names)}
    records = [
        Record.about(
            file,
            part=tree.part_of(file) if file in tree.listed_parts else part,
            labels=[Label(label=name, class_id=ids[name])],
        )
        for file, (part, name) in places.items()
        if name
    ]
    return Dataset(records, dict(enumerate(names)))


def _places(tree: Tree) -> dict[str, tuple[str | None, str | None]]:
    """The part and the class of each file."""
    routes = {
        file: [name for name in os.path.relpath(file, tree.root).split(os.sep)[:-1] if name != "images"]
        for file in tree.ending_in(*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
    }
    # A folder called "train" that holds its pictures itself is a class, next to "bus" and "car".
    is_split = any(len(route) > 1 and part_named(route[0]) for route in routes.values())
    places: dict[str, tuple[str | None, str | None]] = {}
    for file, route in routes.items():
        part = part_named(route[0]) if is_split and route else None
        places[file] = part, next(iter(route[bool(part) :]), None)
    return places
