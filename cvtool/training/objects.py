"""What the tasks that find objects by their boxes share: the targets, the working size and augmentation."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from msgspec import structs

from cvtool.errors import CvtoolError
from cvtool.masks import box_area, paint_ids
from cvtool.media.frame import Size
from cvtool.model_spec import ModelSpec
from cvtool.predict.coco import COCO_CLASSES
from cvtool.predict.detector import GRID, LONG_SIDE, SHORT_SIDE, detector_size
from cvtool.records import ClassTable, Object, Record
from cvtool.regions import objects_in
from cvtool.training import ranks
from cvtool.training.data import Data, Tensors, frame_of
from cvtool.training.decoded import Decoded
from cvtool.training.scenes import Scene, padded_objects
from cvtool.training.settings import Settings
from cvtool.training.task import Probe, Task
from cvtool.training.true_masks import require_masks, require_objects
from cvtool.wording import plain_name

# For each object of the fullest image.
_SPARE_QUERIES = 1.25
_ZOOM = 1.3
_COMMON = 5
# A mirror turns these into something else: "left hand", "turn_right", "b", "7".
_HAS_A_SIDE = re.compile(r"(?<![a-zA-Z])(left|LEFT|right|RIGHT)(?![a-z])|(Left|Right)(?![a-z])|^[^0]$")
_FEWEST_BETWEEN_VALIDATIONS = 400


class ObjectTask(Task):
    scoring_threshold: float | None = 0
    jitter = 0.2

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        self.spec = spec
        self.headline = {"detect": "box_ap", "instances": "mask_ap", "panoptic": "pq"}[spec.task]
        self._label_of = {name: label for label, name in enumerate(spec.classes.values())}
        self._decoded = Decoded([*data.train, *data.val], self._decode, threads)
        self.sizes = [self._seen_size(record) for record in data.train]
        self.example_pixels = float(np.prod(self.sizes, 1).mean())
        self.validation_pixels = float(sum(math.prod(self._seen_size(record)) for record in data.val))
        self.epoch = list(range(len(data.train)))
        between = max(_FEWEST_BETWEEN_VALIDATIONS, 24 * len(data.val))
        self.epochs_per_validation = max(1, round(between / len(data.train)))
        self.noise = 0.1 / math.sqrt(len(data.val))
        self.flip_axes = _safe_flips(data.train, spec.classes)

    @staticmethod
    def inherit(new: ModelSpec, old: ModelSpec, settings: Settings) -> ModelSpec:
        """A detector has its old classes until `design`, which weighs them against the data's."""
        classes = {} if old.architecture == "timm" else dict(old.classes)
        return Task.inherit(structs.replace(new, classes=classes), old, settings)

    def truth_of(self, record: Record) -> Record:
        if self.spec.task == "panoptic":
            return record
        things = objects_in(record, things_only=True)
        if self.spec.task == "detect":
            things = [structs.replace(each, mask=None) for each in things]
        return structs.replace(record, objects=things, segments=None)

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        """(B, H, W, 3) pixels, (B, M) labels and (B, M, 4) cxcywh boxes in pixels."""
        scenes = self.fresh_scenes(images)
        return torch.stack([scene.pixels.permute(1, 2, 0) for scene in scenes]), *padded_objects(scenes)

    def scene(self, image: int, flips: int = 0) -> Scene:
        """As the predictor sees it. Each bit of `flips` chooses one of `flip_axes`."""
        scene = Scene(*self._decoded[image])
        for bit, axis in enumerate(self.flip_axes):
            scene = scene.flipped(axis) if flips >> bit & 1 else scene
        return scene

    def varied(self, scene: Scene, size: Size) -> Scene:
        scene = scene.zoomed(_ZOOM ** float(torch.empty(()).uniform_(-1, 1)), size)
        return Scene(self.recoloured(scene.pixels), scene.labels, scene.boxes, scene.ids)

    def fresh_scenes(self, images: Sequence[int]) -> list[Scene]:
        """Of this rank's share of the images: randomly varied, and all of the first one's size."""
        size = (self.spec.fixed_side,) * 2 if self.spec.fixed_side else self.sizes[images[0]]
        return [
            self.varied(self.scene(image, int(torch.randint(4, ()))), size) for image in ranks.own(images)
        ]

    def _seen_size(self, record: Record) -> Size:
        return detector_size(size_of(record), self.spec)

    def _decode(self, record: Record) -> Tensors:
        frame, size = frame_of(record), self._seen_size(record)
        objects = [each for each in targets_of(record, self.spec.task) if each.label in self._label_of]
        pixels = torch.from_numpy(frame.pixels(size)).permute(2, 0, 1)
        labels = torch.tensor([self._label_of[each.label] for each in objects], dtype=torch.long)
        boxes = torch.tensor([each.box for each in objects]).float().view(-1, 4)
        boxes = boxes * (torch.tensor(size) / torch.tensor(frame.size)).repeat(2)
        if self.spec.task == "detect":
            return pixels, labels, boxes
        ids = np.zeros(frame.size[::-1], np.int16)
        paint_ids([each.mask for each in objects if each.mask], range(1, len(objects) + 1), ids)
        scene = Scene(pixels, labels, boxes, torch.from_numpy(ids)).resized(size)
        assert scene.ids is not None
        return pixels, scene.labels, scene.boxes, scene.ids


class QueryTask(ObjectTask):
    """The settings that suit DETR and its successors."""

    batch_size = 4
    learning_rate = 2e-4
    weight_decay = 1e-4
    largest_gradient = 0.1
    examples_wanted = 4000
    closing_seconds = 5


def size_of(record: Record) -> Size:
    assert record.width and record.height
    return record.width, record.height


def targets_of(record: Record, task: str) -> list[Object]:
    """Nobody knows where the objects in a crowd are, so it is none."""
    return [each for each in objects_in(record, things_only=task != "panoptic") if not each.crowd]


def queries_needed(data: Data, task: str) -> int:
    return math.ceil(_SPARE_QUERIES * max(len(targets_of(each, task)) for each in (*data.train, *data.val)))


def with_classes_of(start: ModelSpec, data: Data) -> ModelSpec:
    """Checks that `data` suits the task. Classes without an example are kept only if `start` knows them."""
    records = [*data.train, *data.val]
    segments = [segment for record in records for segment in record.segments or ()]
    require_objects(data, start.task)
    if not any(targets_of(record, start.task) for record in data.train):
        raise CvtoolError(
            "no training image has a box or a mask of a single object; "
            "see what was read with `cvtool convert DATA --to table`"
        )
    if start.task != "detect":
        require_masks(data)
    stuff = {segment.label for segment in segments if not segment.thing}
    stuff |= start.stuff_names - {each.label for record in records for each in record.findings}
    usable = {each.label for record in records for each in targets_of(record, start.task)}
    known = set(map(plain_name, start.classes.values()))
    usable |= {name for name in data.classes.values() if plain_name(name) in known} - stuff
    classes = {class_id: name for class_id, name in data.classes.items() if name in usable}
    stuff_ids = [class_id for class_id, name in classes.items() if name in stuff and start.task == "panoptic"]
    return structs.replace(start, classes=classes, stuff=stuff_ids, threshold=None)


def working_side(data: Data, object_side: int, least: int, usual: int, most: int) -> int:
    """The short side at which the smallest common class is `object_side` pixels across.

    It is past `usual` only if the images are.
    """
    shares, short_sides = defaultdict(list), []
    for record in data.train:
        # In a very wide picture, it is the long side that sets the scale.
        short_sides.append(max(min(size_of(record)), max(size_of(record)) * SHORT_SIDE / LONG_SIDE))
        for each in targets_of(record, "detect"):
            shares[each.label].append(math.sqrt(box_area(each.box)) / short_sides[-1])
    common = [each for each in shares.values() if len(each) >= _COMMON] or shares.values()
    needed = object_side / max(1e-6, min(map(np.median, common), default=1))
    return round(float(np.clip(needed, least, np.clip(np.median(short_sides), usual, most))) / GRID) * GRID


def _safe_flips(records: Sequence[Record], classes: ClassTable) -> list[int]:
    """The axes along which a flip leaves the labels true."""
    centres, counts = defaultdict(list), []
    for record in records:
        objects = targets_of(record, "panoptic")
        counts.append(len(objects))
        for each in objects:
            centres[each.label].append(np.add(each.box[:2], each.box[2:]) / 2 / size_of(record))
    leans = np.zeros(2)
    for places in centres.values():
        # What chance alone could explain does not count.
        lean = abs(np.sign((np.array(places) - 0.5).round(1)).mean(0)) - 2 / math.sqrt(len(places))
        leans = np.maximum(leans, lean)
    if leans[0] > 0.5 or any(map(_HAS_A_SIDE.search, classes.values())):
        return []
    # Many objects, spread evenly, of no everyday kind: a slide under a microscope, or a field from above.
    is_everyday = not set(COCO_CLASSES.values()).isdisjoint(map(plain_name, classes.values()))
    return [0, 1] if np.median(counts) >= _COMMON and leans[1] < 0.15 and not is_everyday else [0]
