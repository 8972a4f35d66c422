"""What Darknet's files say about a YOLOv3: its weights' length, and its .cfg and .names."""

import re
import struct
from collections import Counter
from pathlib import Path

from msgspec import structs

from cvtool.errors import CvtoolError, reason
from cvtool.model_spec import ModelSpec
from cvtool.predict.coco import COCO_CLASSES

_ANCHORS = [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
_SIDE = 416
# The three heads have 3 anchors each, and read 1024, 512 and 256 channels and a bias.
_NUMBERS_PER_CLASS = 3 * (1024 + 512 + 256 + 3)
_OTHER_NUMBERS = 62_001_757 - 80 * _NUMBERS_PER_CLASS


def darknet_spec(weights: Path) -> ModelSpec:
    """A file with 80 classes is taken for COCO's. Others' classes are numbered until they get names."""
    count = _class_count(weights)
    config = weights.with_suffix(".cfg")
    anchors, side = _read_config(config) if config.exists() else (_ANCHORS, _SIDE)
    return ModelSpec(
        task="detect",
        architecture="yolov3",
        options={"anchors": anchors, "darknet": True},
        encoder="darknet53",
        classes=COCO_CLASSES if count == len(COCO_CLASSES) else {index: str(index) for index in range(count)},
        mean=(0, 0, 0),
        std=(1, 1, 1),
        size=side,
    )


def with_names(spec: ModelSpec, model: str, file: str | None) -> ModelSpec:
    count = len(spec.classes)
    if file is None:
        if spec.classes != COCO_CLASSES:
            raise CvtoolError(f"{model} holds {count} classes, not COCO's 80; name them with --names FILE")
        return spec
    names = [name for line in _read_text(Path(file)).split("\n") if (name := line.strip())]
    if len(names) != count:
        raise CvtoolError(
            f"{file} names {len(names)} classes, but the length of {model} fits {count}; "
            "give the names that it was trained with, one to a line"
        )
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise CvtoolError(f"{file} lists {twice[0]} twice; give each class a name of its own")
    return structs.replace(spec, classes=dict(enumerate(names)))


def _class_count(weights: Path) -> int:
    try:
        with weights.open("rb") as file:
            major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
        length = weights.stat().st_size
    except OSError as error:
        raise CvtoolError(f"cannot read {weights}: {reason(error)}") from error
    header = 20 if major * 10 + minor >= 2 else 16  # the count of images seen grew to 64 bits in version 0.2
    count, rest = divmod(length - header - 4 * _OTHER_NUMBERS, 4 * _NUMBERS_PER_CLASS)
    if rest or count < 1:
        raise CvtoolError(
            f"{weights} is {length:,} bytes long, which fits no number of classes: it is cut short, or is "
            "not plain YOLOv3 (the tiny and spp variants, and YOLOv4, are other networks)"
        )
    return int(count)


def _read_config(config: Path) -> tuple[list[list[int]], int]:
    text = _read_text(config)
    anchors = re.search(r"^\s*anchors\s*=([^#;\n]*)", text, re.MULTILINE)
    sides = re.findall(r"^\s*(?:width|height)\s*=\s*(\d+)", text, re.MULTILINE)
    numbers = [round(float(each)) for each in re.findall(r"\d+\.?\d*", anchors[1])] if anchors else []
    if len(numbers) != 2 * len(_ANCHORS) or not sides:
        raise CvtoolError(
            f"{config} does not give YOLOv3's width, height and nine anchors; "
            "mend it, or remove it to use the usual ones"
        )
    return [numbers[at : at + 2] for at in range(0, len(numbers), 2)], max(map(int, sides))


def _read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise CvtoolError(f"cannot read {file}: {reason(error)}") from error
