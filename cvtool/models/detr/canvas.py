"""DETR's trunk for pictures of several sizes at once, with the results that each would get alone.

Photos come in hundreds of shapes. Padded to a few, they share batches, cuDNN's choices and CUDA graphs.
"""

import re
from contextlib import ExitStack
from functools import cache

import torch
from torch import Tensor, nn

from cvtool.models.detr.backbone import Backbone
from cvtool.models.detr.transformer import Transformer
from cvtool.models.stages import CanvasStage

PLAIN_RESNET = re.compile(r"resnet\d+(\..*)?")
"""In these, places mix only in zero-padded convolutions, and in one max-pool that follows a ReLU."""


class CanvasTrunk(CanvasStage):
    grid = 160
    """Five cells of the last map. At the published size, eleven canvases cover every picture."""

    def __init__(self, backbone: Backbone, transformer: Transformer) -> None:
        super().__init__()
        self.normalize, self.resnet, self.transformer = backbone.normalize, backbone.network, transformer

    def forward(self, images: Tensor, sizes: Tensor) -> tuple[Tensor]:
        """To (B, Q, width) objects. The margin is cleared before each layer that could carry it inwards."""

        @cache
        def margin(rows: int, columns: int) -> Tensor:
            stride = images.shape[1] // rows
            down, across = (stride * torch.arange(cells, device=sizes.device) for cells in (rows, columns))
            return (down[:, None] >= sizes[:, 0, None, None, None]) | (
                across >= sizes[:, 1, None, None, None]
            )

        def clear_margin(layer: nn.Module, inputs: tuple[Tensor]) -> None:
            inputs[0].masked_fill_(margin(*inputs[0].shape[2:]), 0)

        with ExitStack() as hooks:
            for layer in self.resnet.modules():
                if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.kernel_size in (3, (3, 3)):
                    hooks.enter_context(layer.register_forward_pre_hook(clear_margin))
            features = self.resnet(images.permute(0, 3, 1, 2))[-1]
        return (self.transformer.of_padded(features, ~margin(*features.shape[2:])[:, 0]).objects[-1],)
