"""COCO's instances files, and the lists of results that detectors write for them."""

import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import cast

import msgspec
import numpy as np

from cvtool.errors import InputError, UsageError
from cvtool.formats.datasets import panoptic
from cvtool.formats.datasets.coco_schema import (
    Annotation,
    Header,
    Rle,
    blank_records,
    class_table,
    part_in_name,
    read_each,
)
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.polygons import bounds, fill
from cvtool.formats.datasets.tree import Tree, picture_size, stem_of
from cvtool.masks import area_of, from_runs, to_runs
from cvtool.records import Box, Mask, Object, Polygon, Record
from cvtool.regions import box_of
from cvtool.wording import examples

_RESULTS_START = re.compile(rb'\s*\[\s*(\]|\{\s*"(image_id|category_id|bbox|score|segmentation)")')
_LIST_START = re.compile(rb"\s*\[")


class Instances(Header, kw_only=True):
    annotations: list[Annotation] = []


def recognises(tree: Tree) -> bool:
    return bool(_files(tree))


def read(tree: Tree) -> Dataset:
    files = _files(tree)
    if not files and panoptic.recognises(tree):
        return panoptic.read(tree)
    if not files and not os.path.isdir(tree.path):
        files = tree.json_files()  # so that the parser says what is wrong with it
    files = {
        file: files[file] for file in files if not (part := part_in_name(file)) or tree.wants(part)
    } or files
    return read_each(files, partial(_read_file, tree), tree.path)


def _files(tree: Tree) -> dict[str, bytes]:
    def is_coco(content: bytes) -> bool:
        if _LIST_START.match(content):
            is_results = _RESULTS_START.match(content) or b'"category_id"' in content[:1000]
            return bool(is_results) and not os.path.isdir(tree.path)
        is_whole = b'"categories"' in content or not os.path.isdir(tree.path)
        return b'"images"' in content and is_whole and not panoptic.is_panoptic(content)

    files = {file: content for file, content in tree.json_files().items() if is_coco(content)}
    # COCO's own download has keypoints files about the same images next to these.
    return {file: files[file] for file in files if stem_of(file).startswith("instances")} or files


def _read_file(tree: Tree, file: str, content: bytes) -> Dataset:
    if _LIST_START.match(content):
        return _read_results(tree, msgspec.json.decode(content, type=list[Annotation], strict=False))
    coco = msgspec.json.decode(content, type=Instances, strict=False)
    records, classes = blank_records(tree, file, coco), class_table(coco.categories)
    _unmark_false_crowds(coco.annotations, file)
    if posed := sum(bool(annotation.keypoints) for annotation in coco.annotations):
        log.warning(f"{file}: left out the keypoints of {posed:,} objects")
    _add_objects(coco.annotations, records, classes)
    parents = {category.supercategory for category in coco.categories}
    for category in coco.categories:  # Roboflow adds the project's name as a class above the others
        is_parent = category.supercategory == "none" and category.name in parents
        if is_parent and all(int(each.category_id) != int(category.id) for each in coco.annotations):
            del classes[int(category.id)]
    return Dataset(list(records.values()), classes)


def _read_results(tree: Tree, results: list[Annotation]) -> Dataset:
    """Results give only the ids of images and classes. The truth has their names."""
    if tree.images and os.path.isfile(tree.images):
        tree.about = read(Tree(tree.images))
    if tree.about and tree.about.format == "yolo" and _count_from_one(results, tree.about):
        log.warning(f"{tree.path}: taking its category ids to count from 1, as Ultralytics writes them")
        for result in results:
            result.category_id = int(result.category_id) - 1
    class_ids = sorted({int(result.category_id) for result in results})
    if tree.about:
        records = {
            _image_id(true.file) if true.id is None else str(true.id): msgspec.structs.replace(
                true, segments=None, labels=None
            )
            for true in tree.about.records
        }
        classes = {class_id: str(class_id) for class_id in class_ids} | tree.about.classes
    elif tree.images:
        records = {_image_id(file): Record.about(file) for file in tree.pictures()}
        for record in records.values():
            record.width, record.height = picture_size(record.file)
        classes = {class_id: str(class_id) for class_id in class_ids}
    else:
        raise UsageError(f"{tree.path} is a list of COCO results; name its annotations file with --images")
    if strays := {str(result.image_id) for result in results} - records.keys():
        if not tree.about:
            raise InputError(
                f"{tree.images} has no images named for the ids {examples(sorted(strays))}; "
                "check that --images names the annotations of these results"
            )
        records |= {stray: Record(path=f"image id {stray}") for stray in sorted(strays)}
    _add_objects(results, records, classes)
    return Dataset(list(records.values()), classes)


def _count_from_one(results: Sequence[Annotation], truth: Dataset) -> bool:
    """Whether the ids fit the classes that occur in a YOLO truth, which count from 0, once lowered by 1."""
    found = {int(result.category_id) for result in results}
    true = {each.class_id for record in truth.records for each in record.findings}
    return 0 not in found and len({class_id - 1 for class_id in found} & true) > len(found & true)


def _image_id(file: str) -> str:
    stem = stem_of(file)
    return str(int(stem)) if stem.isdecimal() else stem


def _unmark_false_crowds(annotations: Sequence[Annotation], file: str) -> None:
    """CVAT marks every mask as a crowd, and crowds are neither learnt nor scored."""
    crowds = [annotation for annotation in annotations if annotation.iscrowd]
    if len(crowds) < len(annotations):
        crowds = [
            each for each in crowds if isinstance(each.attributes, dict) and "occluded" in each.attributes
        ]
    for annotation in crowds:
        annotation.iscrowd = 0
    if crowds:
        log.warning(
            f"{file}: read {len(crowds):,} crowd regions as single objects; CVAT marks all masks iscrowd"
        )


def _add_objects(
    annotations: Sequence[Annotation], records: dict[str, Record], classes: dict[int, str]
) -> None:
    objects: dict[str, list[Object]] = {image_id: [] for image_id in records}
    for annotation, box in zip(annotations, _corners(annotations), strict=True):
        image_id, class_id = str(annotation.image_id), int(annotation.category_id)
        if image_id not in records or class_id not in classes:
            unlisted = f"category {class_id}" if image_id in records else f"image {image_id}"
            raise InputError(
                f"annotation {annotation.id} is of {unlisted}, which the file does not list; "
                "add that to the file, or remove the annotation"
            )
        mask = _mask(annotation, records[image_id]) if annotation.segmentation else None
        if mask and not any(box):
            box = bounds(mask.polygons) if mask.polygons else box_of(mask)
        objects[image_id].append(
            Object(
                label=classes[class_id],
                class_id=class_id,
                score=annotation.score,
                box=box,
                mask=mask,
                id=annotation.id,
                area=area_of(mask) if mask and annotation.area is None else annotation.area,
                crowd=bool(annotation.iscrowd),
                difficult=bool(annotation.difficult),
            )
        )
    for image_id, record in records.items():
        record.objects = objects[image_id]


def _corners(annotations: Sequence[Annotation]) -> "zip[Box]":
    boxes = [annotation.bbox or (0, 0, 0, 0) for annotation in annotations]
    if set(map(len, boxes)) - {4}:
        raise InputError(f"a bbox is not four numbers: {next(box for box in boxes if len(box) != 4)}")
    left, top, width, height = np.fromiter(chain.from_iterable(boxes), float).reshape(-1, 4).T
    # Rounding hides the binary error of the sums.
    right, bottom = (left + width).round(9), (top + height).round(9)
    return zip(left.tolist(), top.tolist(), right.tolist(), bottom.tolist(), strict=True)


def _mask(annotation: Annotation, record: Record) -> Mask | None:
    shape = annotation.segmentation
    if isinstance(shape, Rle):
        record.height, record.width = record.height or shape.size[0], record.width or shape.size[1]
        if shape.size != (record.height, record.width):
            raise InputError(f"a mask is {shape.size[1]}×{shape.size[0]}, unlike its image {record.path}")
        counts = shape.counts
        mask = (
            Mask(shape.size, counts) if isinstance(counts, str) else from_runs(np.array(counts), shape.size)
        )
        to_runs(mask)
        return mask
    assert shape
    if not record.width or not record.height:
        raise InputError(
            f"{record.path} has polygons, but neither a size nor a file to take it from; "
            "name the images' folder with --images"
        )
    numbers = [each for each in shape if isinstance(each, float)]  # some tools leave out the outer list
    return fill([numbers] if numbers else cast(list[Polygon], shape), record.width, record.height)
