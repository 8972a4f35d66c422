"""A class for every pixel, from U-Net or DeepLabv3+."""

from cvtool.media.frame import Frame
from cvtool.predict.tiling import Logits
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record, Segment
from cvtool.regions import ValueRuns


class SemanticSegmenter(TrainedPredictor):
    def _fill(self, record: Record, frame: Frame) -> None:
        logits = Logits.of(frame, self.network, self.size, self.spec.fixed_side)
        runs = ValueRuns.of(logits.winners(len(logits.values)))
        areas = runs.areas()
        record.segments = [
            Segment(label=label, class_id=class_id, area=areas[output], mask=runs.mask([output]))
            for output, (class_id, label) in enumerate(self.classes.items(), self.spec.background)
            if output in areas and self._wanted(label)
        ]
