"""A class for every pixel, from U-Net or DeepLabv3+."""

import numpy as np

from cvtool.media.frame import Frame
from cvtool.predict.tiling import bands_of
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record, Segment
from cvtool.regions import ValueRuns


class SemanticSegmenter(TrainedPredictor):
    def _fill(self, record: Record, frame: Frame) -> None:
        bands = bands_of(frame, self.network, self.size, self.spec.fixed_side, only_winners=True)
        runs = ValueRuns.of(np.concatenate([band.winners(len(band.values)) for band in bands]))
        areas = runs.areas()
        record.segments = [
            Segment(label=label, class_id=class_id, area=areas[output], mask=runs.mask([output]))
            for output, (class_id, label) in enumerate(self.classes.items(), self.spec.background)
            if output in areas and self._wanted(label)
        ]
