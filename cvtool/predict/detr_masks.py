"""Masks from DETR's panoptic head: one per object, or a whole scene in segments."""

from collections.abc import Iterator

import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Network
from cvtool.media.frame import Frame, Size
from cvtool.predict.box_masks import mask_in_box
from cvtool.predict.detr import DetrDetector
from cvtool.predict.object_segments import segments_of_ids
from cvtool.predict.upsampling import Band
from cvtool.records import Record

# Each query takes about 30 MB in the head at the published size.
_QUERIES_AT_ONCE = 8
_ROWS_AT_ONCE = 1024
LARGEST_SPECK = 4
# A user's classes need not cover a scene, as COCO's do. Where no mask reaches this, a pixel has no label.
LEAST_LOGIT = -1.5


class DetrInstances(DetrDetector):
    _extra = "masks"
    _held_from = 6  # the context
    mask_network: Network

    def load(self, hardware: Hardware) -> None:
        super().load(hardware)
        self.mask_network = self._load("load_mask_head", hardware)

    def _fill(self, record: Record, frame: Frame) -> None:
        record.objects, queries, extras = self._look(frame)
        for found, logits in zip(record.objects, self._mask_logits(queries, extras), strict=True):
            found.mask = mask_in_box(logits, found.box, frame.size, self.network)

    def _mask_logits(self, queries: Array, extras: list[Array]) -> Iterator[Array]:
        of_queries, context = extras[:3], extras[3:]
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            few = queries[start : start + _QUERIES_AT_ONCE]
            yield from self.mask_network(*(each[few] for each in of_queries), *context)[0]


class DetrScenes(DetrInstances):
    """Each pixel goes to the query that is surest of it."""

    panoptic = True
    _reports_stuff = True

    def _fill(self, record: Record, frame: Frame) -> None:
        found, queries, extras = self._look(frame)
        record.segments = []
        if not found:
            return
        planes = np.stack(list(self._mask_logits(queries, extras)))
        floor = np.full_like(planes[:1], LEAST_LOGIT if self.is_run else planes.min() - 1)
        labels = [each.label for each in found]
        is_merged = [not self.panoptic or each.class_id in self.spec.stuff for each in found]
        owners = [0, *(1 + (labels.index(labels[n]) if merged else n) for n, merged in enumerate(is_merged))]
        planes = np.concatenate([floor, planes])
        ids = _without_specks(planes, np.array(owners, np.uint16), frame.size, self.network)
        segments = segments_of_ids(ids, found, self.panoptic, self.spec.stuff)
        record.segments = [segment for segment in segments if segment.label in self._labels]


def _without_specks(planes: Array, owners: Array, size: Size, network: Network | None = None) -> Array:
    """The owner of the highest plane at each pixel. Pixels of a tiny segment go to the next highest."""
    while True:
        ids = owners[_winners(planes, size, network)]
        areas = np.bincount(ids.ravel(), minlength=owners.max() + 1)[owners]
        stays = (areas > LARGEST_SPECK) | (owners == 0)
        if not areas[~stays].any():
            return ids
        planes, owners = planes[stays], owners[stays]


def _winners(planes: Array, size: Size, network: Network | None) -> Array:
    (count, rows, columns), (width, height) = planes.shape, size
    bands = []
    for top in range(0, height, _ROWS_AT_ONCE):
        bottom = min(height, top + _ROWS_AT_ONCE)
        region = 0, top * rows / height, columns, bottom * rows / height
        bands.append(Band(planes, region, (width, bottom - top), network).winners(count))
    return np.concatenate(bands)
