"""One batch's way through DETR, from the backbone's maps to the losses."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models import parts
from cvtool.models.boxes import ABSENT, rows_in_use
from cvtool.models.detr.loss import mask_losses, set_loss
from cvtool.models.detr.masks import box_profiles
from cvtool.models.detr.network import Detr
from cvtool.models.kernels.matching import match

_MASKS_PER_IMAGE = 12
_PRACTICE_BOXES = 64


class DetrBatch(NamedTuple):
    pixels: Tensor
    """(B, H, W, 3), padded."""
    keys: Tensor
    """Equal for equal pixels."""
    sizes: Tensor
    """Width and height without the padding."""
    shifts: Tensor
    """How many pixels each picture's features are to be moved right and down. The targets have been."""
    labels: Tensor
    boxes: Tensor
    """cxcywh in 0..1."""
    ids: Tensor
    """Which object each pixel shows, at stride 2. Empty without masks."""
    objects: Tensor
    """The mean count of the whole batch, in every row, so that its parts know their share."""

    def completed(self, queries: int) -> "DetrBatch":
        """With `objects` counted, and padded to one for each query, so that shapes seldom change."""
        counts, more = (self.labels != ABSENT).sum(1).float(), queries - self.labels.shape[1]
        return self._replace(
            labels=functional.pad(self.labels, (0, more), value=ABSENT),
            boxes=functional.pad(self.boxes, (0, 0, 0, more)),
            objects=parts.mean_in_each_row(counts),
        )


class Pass:
    def __init__(self, detr: Detr, batch: DetrBatch, groups: list[list[Tensor]], is_mixed: bool) -> None:
        """`groups` hold the backbone's (B, C, H, W) maps: one for the whole batch or, if its pictures
        are of mixed sizes or shifted, one for each."""
        assert detr.closer_look
        self._detr, self._look, self._batch, self._groups = detr, detr.closer_look, batch, groups
        self._is_real, self._group_size = batch.labels != ABSENT, len(groups[0][0])
        if is_mixed:
            cells = (batch.shifts // detr.encoder.stride).tolist()
            self._decoding = detr.transformer.of_mixed_sizes([maps[-1][0] for maps in groups], cells)
        else:
            self._decoding = detr.transformer(groups[0][-1])
        # These are not shifted, so boxes are moved back to them.
        self._finer = [self._look.features(maps).float() for maps in groups]
        self._moves = functional.pad(batch.shifts / batch.sizes, (0, 2))[:, None]
        with self._in_fp32():
            self._logits, self._boxes = self._with_closer_look(
                *detr.head(torch.stack(self._decoding.objects).float())
            )
            self._queries = match(self._logits, self._boxes, batch.labels, batch.boxes)

    def box_loss(self, class_weights: Tensor) -> Tensor:
        targets = self._batch.labels, self._batch.boxes, self._queries, self._batch.objects.sum()
        with self._in_fp32():
            loss = set_loss(self._logits, self._boxes, *targets, class_weights).sum()
            return loss + self._practice_loss(class_weights)

    def mask_loss(self) -> Tensor:
        """Each image's objects are stood in for by a few of them."""
        order = parts.random(self._is_real, self._is_real.shape[1]).where(self._is_real, 1).argsort(1)
        # Without any object there is nothing to learn, but the loss must still have a gradient.
        loss = 0 * self._detr.get_parameter("mask_head.output.bias").sum()
        for image, count in enumerate(rows_in_use(self._batch.labels)):
            if count:
                rows, is_real = order[image, : min(count, _MASKS_PER_IMAGE)], self._is_real[image]
                shares = is_real[rows] / is_real[rows].sum().clamp(min=1)
                loss = loss + is_real.sum() * (self._mask_losses(image, rows) * shares).sum()
        objects = self._batch.objects.sum()
        return loss / objects.where(objects > 0, 1)

    def _with_closer_look(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Adds its result as one more layer's."""
        results = map(self._look, self._finer, *self._by_group(logits[-1], boxes[-1] - self._moves))
        more_logits, more_boxes = map(torch.cat, zip(*results, strict=True))
        return torch.cat([logits, more_logits[None]]), torch.cat([boxes, (more_boxes + self._moves)[None]])

    def _practice_loss(self, class_weights: Tensor) -> Tensor:
        """On boxes drawn by the squares of their weights. An image without any counts as 0."""
        edges = (class_weights[self._batch.labels] ** 2 * self._is_real).cumsum(1)
        rows = torch.searchsorted(edges, parts.random(edges, _PRACTICE_BOXES) * edges[:, -1:])
        has_objects = self._is_real[:, 0]
        true = self._batch.boxes.gather(1, rows[..., None].expand(-1, -1, 4)) - self._moves
        true = true.where(has_objects[:, None, None], 0.5)
        noise = parts.random(true, _PRACTICE_BOXES, 4, draw=torch.randn)
        losses = map(self._look.practice_loss, self._finer, *self._by_group(true, noise))
        return (torch.cat(list(losses)) * has_objects).mean()

    def _mask_losses(self, image: int, rows: Tensor) -> Tensor:
        head, decoding, (group, place) = self._detr.mask_head, self._decoding, divmod(image, self._group_size)
        assert head
        maps = [each[place : place + 1] for each in self._groups[group]]
        here, cells, queries = slice(image, image + 1), maps[-1][0, 0].numel(), self._queries[-1, image, rows]
        context = head.context(decoding.tokens[here, :cells], decoding.memory[here, :cells], maps)
        height, width = maps[0].shape[2:]
        profiles = box_profiles(self._boxes[-1, here].detach().index_select(1, queries), height, width)
        logits = head(decoding.objects[-1][here].index_select(1, queries), *profiles, *context)[0]
        masks = self._batch.ids[image, : 2 * height, : 2 * width] == rows[:, None, None] + 1
        return mask_losses(logits.float(), functional.avg_pool2d(masks.float(), 2))

    def _by_group(self, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
        return [tensor.split(self._group_size) for tensor in tensors]

    def _in_fp32(self) -> torch.autocast:
        return torch.autocast(self._batch.boxes.device.type, enabled=False)
