"""One vector for a picture or a clip."""

import numpy as np

from cvtool.media.frame import Frame
from cvtool.predict.checkpoint import DarknetCheckpoint, find_checkpoint
from cvtool.predict.classifier import WholePicturePredictor
from cvtool.records import Record

_USUAL_SIDE = 224


class Embedder(WholePicturePredictor):
    loader = "cvtool.models.embedding:load_encoder"
    pools_videos = True

    @property
    def side(self) -> int:
        """A segmenter's or detector's own size is no square's."""
        is_dense = self.spec.task in ("detect", "segment", "instances", "panoptic")
        return self.spec.fixed_side or (self.request.size if is_dense else self.size) or _USUAL_SIDE

    def _loader_options(self) -> dict[str, object]:
        checkpoint = find_checkpoint(self.request.model)
        file = checkpoint.file.name if isinstance(checkpoint, DarknetCheckpoint) else None
        return super()._loader_options() | {"darknet_file": file}

    def _fill(self, record: Record, frame: Frame) -> None:
        record.embedding = self._mean_output(frame).astype(np.float64).round(6).tolist()
