"""COCO's panoptic files: JSON that describes segments, and a folder of pictures of their ids."""

import os
from collections.abc import Iterator
from functools import partial

import msgspec

from cvtool.errors import InputError
from cvtool.formats.datasets.coco_schema import Header, Id, blank_records, class_table, read_each
from cvtool.formats.datasets.dataset import Dataset
from cvtool.formats.datasets.mask_files import MaskFile, load_masks, take_size
from cvtool.formats.datasets.tree import Tree
from cvtool.records import Segment


class SegmentInfo(msgspec.Struct):
    id: int
    category_id: int
    iscrowd: int | bool = 0
    score: float | None = None


class Annotation(msgspec.Struct):
    image_id: Id
    file_name: str
    segments_info: list[SegmentInfo]


class Panoptic(Header, kw_only=True):
    annotations: list[Annotation]


def is_panoptic(content: bytes) -> bool:
    return b'"segments_info"' in content


def recognises(tree: Tree) -> bool:
    return any(map(is_panoptic, tree.json_files().values()))


def read(tree: Tree) -> Dataset:
    files = {file: content for file, content in tree.json_files().items() if is_panoptic(content)}
    return read_each(files, partial(_read_file, tree), tree.path)


def _read_file(tree: Tree, file: str, content: bytes) -> Dataset:
    coco = msgspec.json.decode(content, type=Panoptic, strict=False)
    records, classes = blank_records(tree, file, coco), class_table(coco.categories)
    things = {int(category.id) for category in coco.categories if category.isthing}
    if strays := {str(annotation.image_id) for annotation in coco.annotations} - records.keys():
        raise InputError(
            f"an annotation is of image {min(strays)}, which the file does not list; "
            "add that, or remove the annotation"
        )
    wanted = [each for each in coco.annotations if tree.wants(records[str(each.image_id)].part)]
    folders = [os.path.splitext(file)[0], os.path.join(os.path.dirname(file), "panoptic")]
    folder = next(filter(os.path.isdir, folders), folders[0])
    masks = load_masks([os.path.join(folder, annotation.file_name) for annotation in wanted])
    for record in records.values():
        record.segments = []
    for annotation, mask in zip(wanted, masks, strict=True):
        record = records[str(annotation.image_id)]
        take_size(record, mask)
        record.segments = list(_segments(annotation, mask, classes, things))
    return Dataset(list(records.values()), classes, "panoptic")


def _segments(
    annotation: Annotation, mask: MaskFile, classes: dict[int, str], things: set[int]
) -> Iterator[Segment]:
    masks = mask.runs.masks()
    for info in annotation.segments_info:
        # An id's lowest byte is red, whereas a colour's is blue.
        value = info.id if mask.is_indexed else int.from_bytes(info.id.to_bytes(3, "little"))
        if info.category_id not in classes:
            raise InputError(
                f"segment {info.id} is of category {info.category_id}, which the file does not list; "
                "add that to its categories"
            )
        if value not in mask.areas:
            raise InputError(f"segment {info.id} is not in {mask.path}")
        yield Segment(
            label=classes[info.category_id],
            class_id=info.category_id,
            score=info.score,
            thing=info.category_id in things,
            area=mask.areas[value],
            mask=masks[value],
            id=info.id,
            crowd=bool(info.iscrowd),
        )
