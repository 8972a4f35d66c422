"""Labels for a whole picture."""

import numpy as np
from PIL import Image

from cvtool.media.frame import Frame, Pixels, with_short_side
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Label, Record


class ImageClassifier(TrainedPredictor):
    def _fill(self, record: Record, frame: Frame) -> None:
        assert self.size
        (scores,) = self.network(centre_crop(frame, self.size, self.spec.crop_share))
        class_ids = list(self.classes)
        ranked = [
            (class_ids[i], round(float(scores[i]), 5))
            for i in np.argsort(-scores, kind="stable")[: self.request.top]
        ]
        record.labels = [
            Label(label=self.classes[class_id], class_id=class_id, score=score)
            for class_id, score in ranked
            if self._wanted(self.classes[class_id], score)
        ]


def centre_crop(frame: Frame, side: int, share: float) -> Pixels:
    """As timm evaluates: the short side scaled to `side / share`, bicubic, and the middle square cut out."""
    short = max(side, int(side / share))
    is_large = min(frame.size) > 3 * short  # then a reduced decode loses nothing and is much faster
    picture = Image.fromarray(frame.pixels(with_short_side(frame.size, 2 * short) if is_large else None))
    scaled = np.array(with_short_side(frame.size, short))
    corner = ((scaled - side) / 2).round()
    region = np.concatenate([corner, corner + side]) * np.tile(picture.size, 2) / np.tile(scaled, 2)
    return np.array(picture.resize((side, side), Image.Resampling.BICUBIC, tuple(region)))
