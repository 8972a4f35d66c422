"""Boxes from YOLOv3."""

import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Recipe, load_network
from cvtool.media.frame import Frame, Size
from cvtool.predict.checkpoint import DarknetCheckpoint, find_checkpoint
from cvtool.predict.detector import GRID, Detector, size_in_square, size_on_grid
from cvtool.predict.fitting import corner_on, run_on_frame
from cvtool.predict.suppression import suppress_overlaps
from cvtool.records import Object

DEFAULT_IOU = 0.45
PADDING = 128
# At --threshold 0 every anchor is a candidate for every class. Of those below this score, the best count.
FAINT, MOST_FAINT = 0.05, 300


class YoloDetector(Detector):
    _is_letterboxed = False
    """Darknet shows its network a square, whatever the picture's shape."""

    @property
    def iou(self) -> float:
        return DEFAULT_IOU if self.request.iou is None else self.request.iou

    @property
    def canvas_side(self) -> int | None:
        """Of the square that every picture is laid on, if there is one."""
        assert self.size
        return self.spec.fixed_side or (
            max(2, round(self.size / GRID)) * GRID if self._is_letterboxed else None
        )

    def load(self, hardware: Hardware) -> None:
        checkpoint = find_checkpoint(self.request.model)
        if isinstance(checkpoint, DarknetCheckpoint):
            self._is_letterboxed = True
            options = self.spec.blueprint | {"file": checkpoint.file.name}
            recipe = Recipe("cvtool.models.yolo.darknet:load_network", checkpoint, options)
            self.network = load_network(recipe, hardware)
        else:
            super().load(hardware)

    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        size, canvas = self._sizes(frame.size, shrink)
        boxes, scores = run_on_frame(self.network, frame, size, canvas, PADDING)
        anchors, places = divmod(self._candidates((scores * self.is_wanted).ravel()), scores.shape[1])
        boxes, scores = boxes[anchors], scores[anchors, places]
        kept = suppress_overlaps(boxes, places, self.iou)
        boxes = ((boxes - np.tile(corner_on(canvas, size), 2)) / np.tile(size, 2)).clip(0, 1)
        kept = kept[(boxes[kept, 2:] > boxes[kept, :2]).all(1)]  # not those wholly in the margins
        return self._objects(boxes[kept], scores[kept], places[kept], frame.size)

    def _candidates(self, scores: Array) -> Array:
        """Best first."""
        found = np.flatnonzero(scores > max(0, self.threshold - 1e-5))
        most = np.count_nonzero(scores >= FAINT) + MOST_FAINT
        if len(found) > most:
            found = np.sort(found[np.argpartition(-scores[found], most)[:most]])
        best: Array = found[self._sure(scores[found])]
        return best

    def _sizes(self, size: Size, shrink: int) -> tuple[Size, Size]:
        """Of the picture as the network sees it, and of the canvas that it lies on."""
        assert self.size
        if not (side := self.canvas_side):
            fitted = size_on_grid(size, self.size // shrink)
            return fitted, fitted
        return size_in_square(size, side // shrink), (side, side)
