"""From object embeddings to classes and boxes."""

import torch
from torch import Tensor, nn
from torchvision.ops import MLP

from cvtool.models.detr.config import DetrConfig


class DetectionHeads(nn.Module):
    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.classes = nn.Linear(config.width, config.class_slots + 1)
        self.others = nn.Linear(config.width, config.other_classes) if config.other_classes else None
        self.boxes = MLP(config.width, [config.width, config.width, 4])

    def forward(self, objects: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, Q, slots + 1), "no object" last, and (B, Q, 4) cxcywh boxes in 0..1."""
        logits = self.classes(objects)
        if self.others:
            nothing = torch.cat([logits[..., -1:], self.others(objects)], -1).logsumexp(-1, keepdim=True)
            logits = torch.cat([logits[..., :-1], nothing], -1)
        return logits, self.boxes(objects).sigmoid()
