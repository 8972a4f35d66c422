"""Finds what `redact` hides. Every choice here gives up precision for recall."""

from collections.abc import Collection

import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.media.frame import Frame
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.detector import Detector
from cvtool.records import BACKGROUND, Record
from cvtool.wording import plain_name

# Classes that data sets keep apart from "person": Cityscapes, Mapillary, BDD100K, Open Images and others.
_PEOPLE = {"person", "people", "pedestrian", "other person", "man", "woman", "boy", "girl", "child"}
_PEOPLE |= {"rider", "other rider", "cyclist", "bicyclist", "motorcyclist", "face", "human face"}
# A person who fills the picture, half out of it, is often missed at full size and seen at a third.
_SECOND_LOOK = 3
# What that look is unsure of is mostly furniture.
_SECOND_LOOK_SCORE = 0.5
# Everything that SAM gives at least a 5% chance of being the object.
_LEAST_LOGIT = -3.0
# Below this share of the picture, a widened mask is hardly smaller than the box.
_SMALLEST_MASKED = 1 / 8


def usually_hidden(labels: Collection[str]) -> list[str]:
    """People or, for a model that knows no "person", all classes but background."""
    if "person" in map(plain_name, labels):
        return [label for label in labels if plain_name(label) in _PEOPLE]
    return [label for label in labels if plain_name(label) != BACKGROUND]


class ThoroughFinder:
    def __init__(self, detector: Detector, masks: BoxMasks | None) -> None:
        self._detector = detector
        detector.is_thorough = True
        self._masks = masks
        self.classes = detector.classes

    def load(self, hardware: Hardware) -> None:
        self._detector.load(hardware)
        if self._masks:
            self._masks.load(hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        close_ups = self._detector.find(frame, _SECOND_LOOK)
        record.objects = self._detector.find(frame)
        record.objects += [found for found in close_ups if (found.score or 0) >= _SECOND_LOOK_SCORE]
        if self._masks:
            large = [
                found
                for found in record.objects
                if (np.subtract(found.box[2:], found.box[:2]) / frame.size).max() > _SMALLEST_MASKED
            ]
            self._masks.add_masks(large, frame, lambda logits: logits - _LEAST_LOGIT)
