"""One batch's way through DETR, from the backbone's maps to the losses."""

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models.boxes import ABSENT
from cvtool.models.detr.loss import mask_losses, set_loss
from cvtool.models.detr.masks import box_profiles
from cvtool.models.detr.network import Detr
from cvtool.models.kernels.matching import match
from cvtool.training.detr_views import DetrBatch

_MASKS_PER_IMAGE = 12
_PRACTICE_BOXES = 64


class Pass:
    def __init__(self, detr: Detr, batch: DetrBatch, maps: list[list[Tensor]]) -> None:
        assert detr.closer_look
        self._detr, self._look, self._batch, self._maps = detr, detr.closer_look, batch, maps
        self._counts: list[int] = (batch.labels != ABSENT).sum(1).tolist()
        cells = (batch.shifts // detr.encoder.stride).tolist()
        self._decoding = detr.transformer.of_mixed_sizes([own[-1] for own in maps], cells)
        # These are not shifted, so boxes are moved back to them.
        self._finer = [self._look.features([each[None] for each in own]).float() for own in maps]
        self._moves = functional.pad(batch.shifts / batch.sizes, (0, 2))[:, None]
        with self._in_fp32():
            self._logits, self._boxes = self._with_closer_look(
                *detr.head(torch.stack(self._decoding.objects).float())
            )
            self._queries = match(self._logits, self._boxes, batch.labels, batch.boxes)

    def box_loss(self, class_weights: Tensor) -> Tensor:
        batch, weights = self._batch, class_weights.to(self._logits.device)
        targets = batch.labels, batch.boxes, self._queries, batch.objects.sum()
        with self._in_fp32():
            loss = set_loss(self._logits, self._boxes, *targets, weights).sum()
            for image, count in enumerate(self._counts):
                if count:
                    rows = (weights[batch.labels[image, :count]] ** 2).multinomial(_PRACTICE_BOXES, True)
                    true = batch.boxes[None, image, rows] - self._moves[image]
                    loss = loss + self._look.practice_loss(self._finer[image], true) / len(self._counts)
        return loss

    def mask_loss(self) -> Tensor:
        # Without any object there is nothing to learn, but the loss must still have a gradient.
        loss = 0 * self._detr.get_parameter("mask_head.output.bias").sum()
        for image, count in enumerate(self._counts):
            if count:
                loss = loss + count * self._mean_mask_loss(image) / self._batch.objects.sum()
        return loss

    def _with_closer_look(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Adds its result as one more layer's."""
        images = zip(self._finer, logits[-1].split(1), (boxes[-1] - self._moves).split(1), strict=True)
        more_logits, more_boxes = map(torch.cat, zip(*(self._look(*image) for image in images), strict=True))
        return torch.cat([logits, more_logits[None]]), torch.cat([boxes, (more_boxes + self._moves)[None]])

    def _mean_mask_loss(self, image: int) -> Tensor:
        """Over some of its objects."""
        head, decoding, maps = self._detr.mask_head, self._decoding, self._maps[image]
        assert head
        rows = torch.randperm(self._counts[image])[:_MASKS_PER_IMAGE].to(self._queries.device)
        here, cells, queries = slice(image, image + 1), maps[-1][0].numel(), self._queries[-1, image, rows]
        tokens, memory = decoding.tokens[here, :cells], decoding.memory[here, :cells]
        context = head.context(tokens, memory, [each[None] for each in maps])
        height, width = maps[0].shape[1:]
        profiles = box_profiles(self._boxes[-1, here, queries].detach(), height, width)
        logits = head(decoding.objects[-1][here, queries], *profiles, *context)[0]
        masks = self._batch.ids[image, : 2 * height, : 2 * width] == rows[:, None, None] + 1
        return mask_losses(logits.float(), functional.avg_pool2d(masks.float(), 2)).mean()

    def _in_fp32(self) -> torch.autocast:
        return torch.autocast(self._batch.boxes.device.type, enabled=False)
