"""Boxes from a DETR checkpoint."""

import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Recipe, load_network
from cvtool.media.frame import Frame, Size
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import choose_labels, classes_of, default_threshold
from cvtool.predict.request import Request
from cvtool.records import Object, Record

_SHORT_SIDE, _LONG_SIDE = 800, 1333


class Detector:
    def __init__(self, request: Request) -> None:
        self.checkpoint = find_checkpoint(request.model)
        self.classes = classes_of(self.checkpoint)
        self.threshold = default_threshold(self.classes) if request.threshold is None else request.threshold
        self._labels = choose_labels(request.labels or self.classes.values(), self.classes.values())
        self._size = request.size

    def load(self, hardware: Hardware) -> None:
        self._short_side, self._long_side = self._side_limits()
        options = {"class_ids": list(self.classes)}
        recipe = Recipe("cvtool.models.detr.checkpoint:load_detector", self.checkpoint, options)
        self._network = load_network(recipe, hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        record.model, record.threshold = self.checkpoint.name, self.threshold
        record.objects = self.find(frame)

    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        """Best first. The network sees the picture `shrink` times smaller than usual."""
        width, height = (max(1, side // shrink) for side in self.input_size(frame.size))
        boxes, scores, class_ids = self._network(frame.pixels((width, height)))
        boxes = (boxes * np.tile(frame.size, 2)).round(2)
        scores = scores.astype(float).round(5)
        return [
            Object(
                label=label, class_id=int(class_ids[i]), score=float(scores[i]), box=tuple(boxes[i].tolist())
            )
            for i in np.argsort(-scores, kind="stable")
            if scores[i] >= self.threshold and (label := self.classes[class_ids[i]]) in self._labels
        ]

    def input_size(self, size: Size) -> Size:
        """Rounded as in the published preprocessing: the short side to the nearest, the long side down."""
        short, long = sorted(size)
        scaled_short = min(self._short_side, self._long_side * short / long)
        sides = max(1, round(scaled_short)), int(scaled_short * long / short)
        return sides if size[0] <= size[1] else (sides[1], sides[0])

    def _side_limits(self) -> tuple[int, int]:
        if self._size:
            return self._size, round(self._size * _LONG_SIDE / _SHORT_SIDE)
        saved = self.checkpoint.settings("preprocessor_config.json")
        size = saved.get("size", _SHORT_SIDE)
        if isinstance(size, int):
            return size, saved.get("max_size", _LONG_SIDE)
        return size.get("shortest_edge", _SHORT_SIDE), size.get("longest_edge", _LONG_SIDE)
