"""A class for every pixel, from U-Net or DeepLabv3+."""

from cvtool.masks import area_of, masks_of_ids
from cvtool.media.frame import Frame
from cvtool.predict.tiling import Logits
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record, Segment


class SemanticSegmenter(TrainedPredictor):
    def _fill(self, record: Record, frame: Frame) -> None:
        logits = Logits.of(frame, self.network, self.size, self.spec.fixed_side)
        masks = masks_of_ids(logits.winners(len(logits.values)))
        record.segments = [
            Segment(label=label, class_id=class_id, area=area_of(masks[output]), mask=masks[output])
            for output, (class_id, label) in enumerate(self.classes.items(), self.spec.background)
            if output in masks and self._wanted(label)
        ]
