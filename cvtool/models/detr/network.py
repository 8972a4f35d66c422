"""DETR assembled from its backbone, transformer and heads, and arranged in stages to predict."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cvtool.models.boxes import corners
from cvtool.models.detr.backbone import Backbone
from cvtool.models.detr.canvas import PLAIN_RESNET, CanvasTrunk
from cvtool.models.detr.closer_look import CloserLook
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.heads import DetectionHeads
from cvtool.models.detr.masks import MaskHead, box_profiles
from cvtool.models.detr.transformer import Transformer
from cvtool.models.stages import Stage, Trainable

# Of the mask head's context: the keys, then four maps.
_CONTEXT_AXES = [(1,), *[(2, 3)] * 4]


class Detr(Trainable):
    encoder: Backbone
    head: DetectionHeads
    has_grown = False
    """Whether training starts with classes or queries that have learnt nothing."""

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Backbone(config.backbone, config.dilated)
        self.transformer = Transformer(config, self.encoder.channels[-1])
        self.head = DetectionHeads(config)
        self.closer_look = CloserLook(config, self.encoder.channels[-2]) if config.looks_closer else None
        self.mask_head = MaskHead(config, self.encoder.channels) if config.masks else None

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 3) uint8 RGB to the heads' logits and boxes."""
        maps = self.encoder(pixels)
        found = self.head(self.transformer(maps[-1]).objects[-1])
        return (
            self.closer_look(self.closer_look.features(maps).float(), *found) if self.closer_look else found
        )

    def stages(self, slots: Sequence[int] = (), extra: str | None = "masks") -> list[Stage]:
        """Only `slots` of the class head are reported, if given. `extra` is "masks" or "attention"."""
        extra = None if extra == "masks" and not self.mask_head else extra
        return [Trunk(self, extra), Detections(self, slots or range(self.config.class_slots), extra)]

    def networks(self) -> dict[str, list[Stage]]:
        return super().networks() | ({"mask_network": [Masks(self.mask_head)]} if self.mask_head else {})


class Trunk(Stage):
    free_axes = {0: (1, 2)}

    def __init__(self, detr: Detr, extra: str | None) -> None:
        super().__init__()
        self.detr = detr
        self._extra = extra

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """(B, H, W, 3) uint8 RGB to (B, Q, width) objects; then the features for a closer look, if it takes
        one; then the last look or the mask head's context."""
        detr, maps = self.detr, self.detr.encoder(pixels)
        decoding = detr.transformer(maps[-1])
        outputs = [decoding.objects[-1]]
        if detr.closer_look:
            outputs.append(detr.closer_look.features(maps))
        if self._extra == "attention":
            queries, keys = decoding.last_look
            outputs += [queries, keys.unflatten(1, maps[-1].shape[2:])]
        if self._extra == "masks" and detr.mask_head:
            outputs += detr.mask_head.context(decoding.tokens, decoding.memory, maps)
        return tuple(outputs)

    def for_gpu(self) -> Stage:
        detr = self.detr
        if self._extra or detr.closer_look or not PLAIN_RESNET.fullmatch(detr.config.backbone):
            return self
        return CanvasTrunk(detr.encoder, detr.transformer)


class Detections(Stage):
    """Gives each query its likeliest class among `slots`, so unused ones are never reported."""

    needs_fp32 = True
    slots: Tensor

    def __init__(self, detr: Detr, slots: Sequence[int], extra: str | None) -> None:
        super().__init__()
        self.detr = detr
        self.register_buffer("slots", torch.tensor(slots), persistent=False)
        self._extra = extra
        axes = [(2, 3)] * bool(detr.closer_look) + (_CONTEXT_AXES if extra == "masks" else [(), (1, 2)])
        self.free_axes = dict(enumerate(axes, 1))

    def forward(self, objects: Tensor, *extras: Tensor) -> tuple[Tensor, ...]:
        """(B, Q, 4) xyxy boxes in 0..1, (B, Q) scores and (B, Q) places in `slots`; then the attention
        maps, or the inputs of `Masks`."""
        logits, boxes = self.detr.head(objects)
        if self.detr.closer_look:
            (logits, boxes), extras = self.detr.closer_look(extras[0], logits, boxes), extras[1:]
        scores, best = logits.softmax(-1).index_select(-1, self.slots).max(-1)
        if self._extra == "attention":
            extras = (self.detr.transformer.looks(*extras),)
        if self._extra == "masks":
            extras = (objects, *box_profiles(boxes, *extras[-1].shape[2:]), *extras)
        return corners(boxes).clamp(0, 1), scores, best, *extras


class Masks(Stage):
    free_axes = dict(enumerate([(1,), (1, 3), (1, 3), *_CONTEXT_AXES]))

    def __init__(self, head: MaskHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, *inputs: Tensor) -> tuple[Tensor]:
        return (self.head(*inputs),)
