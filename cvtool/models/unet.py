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
    """Every level also adds straight to the output, so a short run need not first learn to pass the
    encoder's knowledge up through all the finer ones."""

    def __init__(self, channels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        widths = [_WIDTH_AT_STRIDE.get(stride, _COARSE_WIDTH) for stride in strides[-2::-1]]
        self.width, self.stride = widths[-1], strides[0]
        self.narrowings, self.blocks, self.shortcuts = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for coarser, skip, width in zip([channels[-1], *widths], channels[-2::-1], widths, strict=False):
            self.narrowings.append(nn.Conv2d(coarser, width, 1))
            self.blocks.append(
                nn.Sequential(Conv2dNormActivation(width + skip, width), Conv2dNormActivation(width, width))
            )
            self.shortcuts.append(nn.Identity() if width == self.width else nn.Conv2d(width, self.width, 1))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        features, output = maps[-1], None
        for narrow, block, shortcut, skip in zip(
            self.narrowings, self.blocks, self.shortcuts, maps[-2::-1], strict=True
        ):
            size = skip.shape[2:]
            features = block(torch.cat([functional.interpolate(narrow(features), size), skip], 1))
            level = shortcut(features)
            output = (
                level if output is None else level + functional.interpolate(output, size, mode="bilinear")
            )
        assert output is not None
        return output
