"""Labels for a whole picture or clip."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
from PIL import Image

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array
from cvtool.media.frame import Frame, Pixels, with_short_side
from cvtool.media.viewing import Viewing
from cvtool.model_spec import ModelSpec
from cvtool.predict.request import Request
from cvtool.predict.trained import TrainedPredictor
from cvtool.predict.video_models import check_extent
from cvtool.records import Label, Record

MOST_CLIPS, _MOST_PICTURES = 5, 8
_MOST_VIEWS_AT_ONCE = 64
LARGE = 3
"""Past this many times the size needed, a reduced decode loses nothing and is much faster."""


class WholePicturePredictor(TrainedPredictor):
    """Says one thing of a picture, or of a stretch of video: the mean over its views."""

    pools_videos = False
    """Whether, even with a model of images, a video gets one record unless its frames are asked for."""

    def __init__(self, spec: ModelSpec, request: Request) -> None:
        super().__init__(spec, request)
        self._map: Callable[..., Iterator[tuple[Array, ...]]] = map
        if "patch" in spec.options:
            check_extent(spec, self.side)

    @property
    def side(self) -> int:
        assert self.size
        return self.size

    @property
    def viewing(self) -> Viewing:
        if self.spec.clips:
            return Viewing(self.spec.options["frames"], self.spec.clips.stride, MOST_CLIPS, self._fitted)
        return Viewing(1, 1, _MOST_PICTURES, self._fitted)

    def _fitted(self, frame: Frame) -> Pixels:
        if self.spec.clips and self.spec.clips.stretched:
            return frame.pixels((self.side, self.side))
        return centre_crop(frame, self.side, self.spec.crop_share)

    def _mean_output(self, frame: Frame) -> Array:
        if frame.views is None:
            return self.network(self._fitted(frame))[0]
        views = frame.views if self.spec.clips else frame.views[:, 0]
        return np.asarray(np.mean([outputs[0] for outputs in self._map(self.network, views)], axis=0))

    def load(self, hardware: Hardware) -> None:
        super().load(hardware)
        # One call of a small network keeps only one core busy. Training, which does not load, has no pool.
        self._map = ThreadPoolExecutor(_MOST_VIEWS_AT_ONCE).map


class ImageClassifier(WholePicturePredictor):
    @cached_property
    def _class_ids(self) -> list[int]:
        return list(self.classes)

    def _fill(self, record: Record, frame: Frame) -> None:
        scores, count = self._mean_output(frame), self.request.likeliest
        best = np.flatnonzero(scores >= np.sort(scores)[-count:][0])  # a stable sort of all is slow
        ranked = [
            (self._class_ids[i], round(float(scores[i]), 5))
            for i in best[np.argsort(-scores[best], kind="stable")[:count]]
        ]
        record.labels = [
            Label(label=self.classes[class_id], class_id=class_id, score=score)
            for class_id, score in ranked
            if self._wanted(self.classes[class_id], score)
        ]


def centre_crop(frame: Frame, side: int, share: float) -> Pixels:
    """As timm evaluates: the short side scaled to `side / share`, bicubic, and the middle square cut out."""
    short = max(side, int(side / share))
    is_large = min(frame.size) > LARGE * short
    picture = (
        Image.fromarray(frame.pixels(with_short_side(frame.size, 2 * short))) if is_large else frame.picture()
    )
    scaled = np.array(with_short_side(frame.size, short))
    corner, scale = ((scaled - side) / 2).round(), picture.size / scaled
    region = (*corner * scale, *np.minimum((corner + side) * scale, picture.size))
    return np.array(picture.resize((side, side), Image.Resampling.BICUBIC, region))
