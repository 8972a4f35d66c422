"""DETR assembled from its backbone, transformer and heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cvtool.models.detr.backbone import resnet
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.heads import DetectionHeads
from cvtool.models.detr.positions import SinePositions
from cvtool.models.detr.transformer import Transformer
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage, StagedNetwork


class Trunk(Stage):
    free_axes = {0: (1, 2)}

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.backbone = resnet(config.backbone, config.dilated)
        self.projection = nn.Conv2d(self.backbone.feature_info.channels()[-1], config.width, 1)
        self.positions = SinePositions(config.width)
        self.transformer = Transformer(config)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """(B, H, W, 3) uint8 RGB to (B, Q, width) object embeddings."""
        features = self.projection(self.backbone(self.normalize(pixels))[-1])
        return (self.transformer(features.flatten(2).transpose(1, 2), self.positions(features)),)


class Detr(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.trunk = Trunk(config)
        self.heads = DetectionHeads(config)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 3) uint8 RGB to the heads' logits and boxes."""
        return self.heads(*self.trunk(pixels))

    def detector(self, class_ids: Sequence[int]) -> StagedNetwork:
        example = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
        return StagedNetwork([self.trunk, Detections(self.heads, class_ids)], (example,))


class Detections(Stage):
    """Gives each query its likeliest class among `class_ids`, so unused slots are never reported."""

    needs_fp32 = True
    class_ids: Tensor

    def __init__(self, heads: DetectionHeads, class_ids: Sequence[int]) -> None:
        super().__init__()
        self.heads = heads
        self.register_buffer("class_ids", torch.tensor(class_ids), persistent=False)

    def forward(self, objects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Object embeddings to (B, Q, 4) xyxy boxes in 0..1, (B, Q) scores and (B, Q) class ids."""
        logits, boxes = self.heads(objects)
        scores, best = logits.softmax(-1).index_select(-1, self.class_ids).max(-1)
        centres, sizes = boxes.split(2, -1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
        return corners.clamp(0, 1), scores, self.class_ids[best]
