"""What every predictor of boxes does with its network's candidates."""

from abc import abstractmethod

import numpy as np

from cvtool.backends.network import Array
from cvtool.errors import UsageError
from cvtool.media.frame import Frame, Size
from cvtool.model_spec import ModelSpec
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Object, Record

GRID = 32
"""The stride of an encoder's last map."""
SHORT_SIDE, LONG_SIDE = 800, 1333
"""Of what a published DETR sees. Other detectors keep to their ratio."""


class Detector(TrainedPredictor):
    is_thorough = False
    """Whether to report all that reaches the threshold, where other classes would crowd some of it out."""
    _reports_stuff = False

    def __init__(self, spec: ModelSpec, request: Request) -> None:
        super().__init__(spec, request)
        self.threshold = spec.default_threshold if request.threshold is None else request.threshold
        self._table = list(spec.classes.items())
        self.is_wanted = np.array([label in self._labels for label in spec.classes.values()])
        self.is_thing = np.array([class_id not in spec.stuff for class_id in spec.classes])
        if request.labels and not self._reports_stuff and (stuff := self._labels & spec.stuff_names):
            raise UsageError(f"{min(stuff)} is stuff, which has no objects; `cvtool segment` labels it")

    @abstractmethod
    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        """Best first. The network sees the picture `shrink` times smaller than usual."""

    def predict(self, record: Record, frame: Frame) -> None:
        super().predict(record, frame)
        record.threshold = self.threshold

    def _fill(self, record: Record, frame: Frame) -> None:
        record.objects = self.find(frame)

    def _sure(self, scores: Array) -> Array:
        """The candidates that reach the threshold, best first."""
        order = np.argsort(-scores, kind="stable")
        return order[_rounded(scores[order]) >= self.threshold]

    def _objects(self, boxes: Array, scores: Array, places: Array, size: Size) -> list[Object]:
        """`boxes` are xyxy in 0..1, and `places` index the class table."""
        pixels = (boxes * np.tile(size, 2)).round(2).tolist()
        return [
            Object(label=self._table[place][1], class_id=self._table[place][0], score=score, box=tuple(box))
            for box, score, place in zip(pixels, _rounded(scores).tolist(), places.tolist(), strict=True)
        ]


def usual_long_side(short_side: int) -> int:
    return round(short_side * LONG_SIDE / SHORT_SIDE)


def fitted_size(size: Size, short_side: int, long_side: int | None = None) -> Size:
    """Rounded as in DETR's preprocessing: the short side to the nearest, the long side down."""
    short, long = sorted(size)
    scaled_short = min(short_side, (long_side or usual_long_side(short_side)) * short / long)
    sides = max(1, round(scaled_short)), int(scaled_short * long / short)
    return sides if size[0] <= size[1] else (sides[1], sides[0])


def size_on_grid(size: Size, short_side: int) -> Size:
    """As a trained detector sees a picture: stretched a little, so that no cell of its maps is cut."""
    width, height = (max(2, round(side / GRID)) * GRID for side in fitted_size(size, short_side))
    return width, height


def size_in_square(size: Size, side: int) -> Size:
    width, height = (max(1, length * side // max(size)) for length in size)
    return width, height


def detector_size(size: Size, spec: ModelSpec) -> Size:
    """Of a picture, as a fine-tuned detector sees it."""
    assert spec.size
    return size_in_square(size, spec.fixed_side) if spec.fixed_side else size_on_grid(size, spec.size)


def _rounded(scores: Array) -> Array:
    return scores.astype(float).round(5)
