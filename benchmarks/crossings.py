"""Videos of photo cut-outs that cross on known paths, and how often a tracker changes their numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from benchmarks import coco
from benchmarks.agreement import Frames, matches
from benchmarks.harness import data
from cvtool.records import Object

SIZE, RATE, FRAMES = (640, 368), 15, 48
Path = Callable[[float], tuple[float, float]]
"""From the share of the video that has passed to where the centre is, as shares of the picture."""


def _line(x1: float, y1: float, x2: float, y2: float) -> Path:
    return lambda t: (x1 + (x2 - x1) * t, y1 + (y2 - y1) * t)


@dataclass(frozen=True)
class Scene:
    paths: Sequence[Path]
    """The last is in front."""
    pillar: int = 0
    """The width of one in the middle, in front of them all."""
    alike: bool = False
    """Whether all are copies of one cut-out."""


SCENES = {
    "head on": Scene([_line(0.12, 0.5, 0.88, 0.5), _line(0.88, 0.52, 0.12, 0.52)]),
    "twins": Scene([_line(0.12, 0.5, 0.88, 0.5), _line(0.88, 0.5, 0.12, 0.5)], alike=True),
    "three": Scene([_line(0.1, 0.35, 0.9, 0.65), _line(0.45, 0.5, 0.55, 0.5), _line(0.9, 0.35, 0.1, 0.65)]),
    "pillar": Scene([_line(0.12, 0.45, 0.88, 0.5), _line(0.88, 0.55, 0.12, 0.5)], pillar=130),
    "turning back": Scene(
        [lambda t, side=side: (0.5 + side * (0.38 - 0.35 * math.sin(math.pi * t)), 0.5) for side in (-1, 1)]
    ),
}


def people() -> Iterator[Image.Image]:
    """Cut out along their labelled outlines: those that stand large, whole and in one piece."""
    labels = coco.truth()
    for each in labels.loadAnns(labels.getAnnIds(catIds=[1], iscrowd=False)):
        (x, y, width, height), photo = each["bbox"], labels.imgs[each["image_id"]]
        is_inside = min(x, y, photo["width"] - x - width, photo["height"] - y - height) > 5
        is_solid = len(each["segmentation"]) == 1 and each["area"] > 0.5 * width * height
        if is_inside and is_solid and height > max(200, 2.2 * width):
            picture = Image.open(data("coco-val/images") / photo["file_name"]).convert("RGB")
            picture.putalpha(Image.fromarray(labels.annToMask(each) * 255))
            yield picture.crop((x, y, x + width, y + height)).resize((round(200 * width / height), 200))


def film(scene: Scene, cutouts: Sequence[Image.Image]) -> tuple[list[np.ndarray], Frames]:
    """The frames and, for each, the objects that touch no other, numbered."""
    noise = np.random.default_rng(0).integers(110, 170, (12, 20, 3), np.uint8)
    wall = Image.fromarray(noise).resize(SIZE, Image.Resampling.BICUBIC)
    frames, truth = [], []
    for share in np.linspace(0, 1, FRAMES):
        frame, objects = wall.copy(), []
        for number, path in enumerate(scene.paths):
            cutout = cutouts[0 if scene.alike else number]
            left, top = (
                np.rint(np.multiply(path(share), SIZE) - np.divide(cutout.size, 2)).astype(int).tolist()
            )
            frame.paste(cutout, (left, top), cutout)
            box = (left, top, left + cutout.width, top + cutout.height)
            objects.append(Object(label="person", box=box, track_id=number))
        frame.paste("#d8d0c0", ((SIZE[0] - scene.pillar) // 2, 0, (SIZE[0] + scene.pillar) // 2, SIZE[1]))
        frames.append(np.array(frame))
        truth.append([one for one in objects if sum(_touch(one, other) for other in objects) == 1])
    return frames, truth


def _touch(one: Object, other: Object) -> bool:
    return all(one.box[axis] < other.box[axis + 2] and other.box[axis] < one.box[axis + 2] for axis in (0, 1))


def identity_changes(found: Frames, truth: Frames) -> int:
    latest: dict[int | None, int | None] = {}
    changes = 0
    for ours, theirs in zip(found, truth, strict=True):
        for wanted, place in matches(ours, theirs).items():
            name, number = theirs[wanted].track_id, ours[place].track_id
            changes += latest.get(name, number) != number
            latest[name] = number
    assert len(latest) == len(truth[0]), "an object was never found"
    return changes
