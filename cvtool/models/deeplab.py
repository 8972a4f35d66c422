"""DeepLabv3+'s atrous pyramid and decoder (Chen et al. 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

_RATES = (6, 12, 18)
_DETAIL_STRIDE, _DETAIL_WIDTH = 4, 48


class AtrousPyramid(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        atrous = [Conv2dNormActivation(channels, width, 3, dilation=rate) for rate in _RATES]
        for branch in atrous:
            # A wide rate's outer taps may see only padding in training crops. Left random, they would
            # add noise on whole pictures.
            branch[0].weight.data *= functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
        self.branches = nn.ModuleList([Conv2dNormActivation(channels, width, 1), *atrous])
        self.merge = nn.Conv2d(len(self.branches) * width, width, 1, bias=False)
        # Image pooling has no batch norm, which fails on one value per channel. Its share of the
        # merging convolution is applied before it is spread over the map.
        self.pooled = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, width, 1, bias=False),
        )
        self.norm = nn.BatchNorm2d(width)

    def forward(self, features: Tensor) -> Tensor:
        merged = self.merge(torch.cat([branch(features) for branch in self.branches], 1))
        return self.norm(merged + self.pooled(features)).relu()


class DeepLabDecoder(nn.Module):
    def __init__(self, channels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        # The paper's 256 would make the decoder cost more than a small encoder.
        self.width = 256 if channels[-1] > 512 else 128
        self._detail = min(range(len(strides)), key=lambda stage: abs(strides[stage] - _DETAIL_STRIDE))
        self.stride = strides[self._detail]
        self.pyramid = AtrousPyramid(channels[-1], self.width)
        self.narrow_detail = Conv2dNormActivation(channels[self._detail], _DETAIL_WIDTH, 1)
        self.refine = nn.Sequential(
            Conv2dNormActivation(self.width + _DETAIL_WIDTH, self.width),
            Conv2dNormActivation(self.width, self.width),
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        detail = self.narrow_detail(maps[self._detail])
        context = functional.interpolate(self.pyramid(maps[-1]), detail.shape[2:], mode="bilinear")
        # Added to the pyramid's answer, not in place of it, which a short run learns much sooner.
        return context + self.refine(torch.cat([context, detail], 1))
