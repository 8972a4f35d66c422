"""U-Net's decoder (Ronneberger et al. 2015): a skip connection from each encoder stage."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

# Narrow where the maps are large, so that the decoder costs less than a ResNet-18.
_WIDTH_AT_STRIDE = {1: 16, 2: 32, 4: 64, 8: 96}
_COARSE_WIDTH = 192


class UNetDecoder(nn.Module):
    def __init__(self, channels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        self.width, self.stride = channels[-1], strides[0]
        self.narrowings, self.blocks = nn.ModuleList(), nn.ModuleList()
        for skip, stride in zip(channels[-2::-1], strides[-2::-1], strict=True):
            width = _WIDTH_AT_STRIDE.get(stride, _COARSE_WIDTH)
            self.narrowings.append(nn.Conv2d(self.width, width, 1))
            self.blocks.append(
                nn.Sequential(Conv2dNormActivation(width + skip, width), Conv2dNormActivation(width, width))
            )
            self.width = width

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        features = maps[-1]
        for narrow, block, skip in zip(self.narrowings, self.blocks, maps[-2::-1], strict=True):
            features = functional.interpolate(narrow(features), skip.shape[2:])
            features = block(torch.cat([features, skip], 1))
        return features
