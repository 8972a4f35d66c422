"""Label Studio's JSON export: tasks whose shapes are in per cent of the image."""

import math
import os
import re
from collections import Counter
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import numpy as np

from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import Dataset, blaming, log
from cvtool.formats.datasets.polygons import bounds, fill
from cvtool.formats.datasets.tree import Tree, endings, picture_size
from cvtool.masks import Patch
from cvtool.media.frame import check_size
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.records import Label, Mask, Object, Polygon, Record
from cvtool.regions import box_of
from cvtool.wording import listed

LOCAL_FILES = "/data/local-files/?d="
_TASKS_START = re.compile(rb"\s*\[\s*\{")
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")


class Value(msgspec.Struct):
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float = 0
    rotation: float = 0
    points: list[tuple[float, float]] | None = None
    rle: list[int] | None = None
    choices: list[str] = []
    labels: list[str] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    brushlabels: list[str] = []


class Region(msgspec.Struct):
    type: str
    id: str | int | None = None
    value: Value = msgspec.field(default_factory=Value)
    original_width: int | None = None
    original_height: int | None = None
    score: float | None = None


class Answer(msgspec.Struct):
    result: list[Region] = []
    was_cancelled: bool = False


class Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[Answer] = []
    predictions: list[Answer | int] = []
    """Exports give only the ids of predictions."""


def recognises(tree: Tree) -> bool:
    return bool(_files(tree))


def read(tree: Tree) -> Dataset:
    records: list[Record] = []
    left_out: Counter[str] = Counter()
    for file, content in (_files(tree) or tree.json_files()).items():
        with blaming(file):
            tasks = msgspec.json.decode(content, type=list[Task], strict=False)
            is_reviewed = any(task.annotations for task in tasks)
            for task in tasks:
                given = task.annotations if is_reviewed else task.predictions or [Answer()]
                answers = [each for each in given if isinstance(each, Answer) and not each.was_cancelled]
                left_out["tasks that nobody labelled"] += not answers
                left_out["earlier annotations of the same task"] += len(answers[1:])
                if answers:
                    record = _blank_record(task, answers[-1], os.path.dirname(file), tree)
                    records.append(_add_regions(record, answers[-1].result, is_reviewed, left_out))
    if left_out.total():
        log.warning(f"{tree.path}: left out {listed(left_out)}")
    findings = [finding for record in records for finding in record.findings]
    ids = {name: class_id for class_id, name in enumerate(sorted({each.label for each in findings}), 1)}
    for finding in findings:
        finding.class_id = ids[finding.label]
    return Dataset(records, {class_id: name for name, class_id in ids.items()})


def _files(tree: Tree) -> dict[str, bytes]:
    files = tree.json_files().items()
    return {file: content for file, content in files if _TASKS_START.match(content) and b'"data"' in content}


def _blank_record(task: Task, answer: Answer, folder: str, tree: Tree) -> Record:
    texts = [value for value in task.data.values() if isinstance(value, str)]
    pictures = (text for text in texts if os.path.splitext(_name_in(text))[1].lower() in IMAGE_SUFFIXES)
    address = task.data.get("image") or next(pictures, None)
    if not isinstance(address, str):
        raise InputError("a task names no image; export the project in Label Studio's JSON format")
    name = _name_in(address)
    names = [*endings(name.lstrip("/")), _UPLOAD_PREFIX.sub("", os.path.basename(name))]
    folders = [tree.images] if tree.images else [folder, os.path.join(folder, "images")]
    places = [os.path.join(base, each) for each in names for base in folders]
    if not tree.images:
        places[1:1] = [name, os.sep + name]
    extras: dict[str, Any] = {
        key: task.data[key] for key in ("part", "frame", "width", "height") if key in task.data
    }
    record = Record.about(next(filter(os.path.isfile, places), name))
    known = msgspec.convert(extras | {"path": ""}, Record, strict=False)
    sizes = [(region.original_width, region.original_height) for region in answer.result]
    size = next((size for size in [*sizes, (known.width, known.height)] if all(size)), (None, None))
    record.part, record.frame = known.part, known.frame
    record.width, record.height = (
        picture_size(record.file) if not all(size) and os.path.isfile(record.file) else size
    )
    return record


def _name_in(address: str) -> str:
    _, is_local, name = address.partition(LOCAL_FILES)
    return unquote(name if is_local else urlsplit(address).path, errors="surrogateescape")


def _add_regions(record: Record, regions: list[Region], is_reviewed: bool, left_out: Counter[str]) -> Record:
    # With a separate <Labels> control, a shape and its class are two regions with one id.
    shapes = {region.id for region in regions if region.type in ("rectangle", "polygon", "brush")}
    names_of = {region.id: region.value.labels for region in regions if region.type == "labels"}
    objects, labels = [], []
    for region in regions:
        value = region.value
        score = None if is_reviewed else region.score
        names = value.rectanglelabels or value.polygonlabels or value.brushlabels or names_of.get(region.id)
        if region.type == "choices" and region.original_width is None:
            labels += [Label(label=name, score=score) for name in value.choices]
        elif region.type.removesuffix("labels") in ("rectangle", "polygon", "brush") and names:
            objects += [_object(name, score, value, record) for name in names]
        elif not (region.type == "labels" and region.id in shapes):
            left_out[f"regions of type {region.type}"] += 1
    record.objects, record.labels = objects if objects or not labels else None, labels or None
    return record


def _object(label: str, score: float | None, value: Value, record: Record) -> Object:
    width, height = record.width, record.height
    if not width or not height:
        raise InputError(
            f"{record.path} has shapes, but neither a size nor a file to take it from; "
            "name the images' folder with --images"
        )
    if value.rle:
        brushed = _brush_mask(value.rle, width, height)
        return Object(label=label, score=score, box=box_of(brushed), mask=brushed)
    if value.points:
        polygon = [number for x, y in value.points for number in (x * width / 100, y * height / 100)]
    else:
        polygon = _rectangle(value, width, height)
    polygon = [round(number, 3) for number in polygon]
    mask = fill([polygon], width, height) if value.points or value.rotation else None
    return Object(label=label, score=score, box=bounds([polygon]), mask=mask)


def _rectangle(value: Value, width: int, height: int) -> Polygon:
    """Its corners. It turns clockwise about the first."""
    corner = complex(value.x * width, value.y * height) / 100
    turn = complex(math.cos(math.radians(value.rotation)), math.sin(math.radians(value.rotation)))
    across, down = turn * (value.width or 0) * width / 100, turn * 1j * value.height * height / 100
    corners = corner, corner + across, corner + across + down, corner + down
    return [number for point in corners for number in (point.real, point.imag)]


def _brush_mask(packed: list[int], width: int, height: int) -> Mask:
    """Brush strokes are RGBA bytes, run-length coded into a stream of bits."""
    check_size(width, height)
    bits, place = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        return int(bits[place - count : place], 2)

    if take(32) != width * height * 4:
        raise InputError(f"a brush mask is not {width}×{height}, the size of its image")
    word_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    painted, done = np.zeros(width * height * 4, bool), 0
    while done < len(painted):
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        painted[done : done + length] = [take(word_bits) > 127 for _ in range(1 if repeats else length)]
        done += length
    return Patch(painted[3::4].reshape(height, width)).encode((height, width))
