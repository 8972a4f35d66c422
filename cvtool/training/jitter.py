"""Random changes of brightness, contrast and saturation, for a whole batch on its device."""

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import rgb_to_grayscale

from cvtool.models import parts


def jittered(pixels: Tensor, strength: float) -> Tensor:
    """(B, H, W, 3) uint8, as by torchvision's ColorJitter on each picture, but always in that order."""
    brightness, contrast, saturation = (1 + strength * (2 * parts.random(pixels, 3, 1, 1, 1) - 1)).unbind(1)
    colours: Tensor = (pixels.permute(0, 3, 1, 2) * brightness).clamp_(max=255)
    colours = rgb_to_grayscale(colours).mean((2, 3), keepdim=True).lerp(colours, contrast).clamp_(0, 255)
    colours = rgb_to_grayscale(colours).lerp(colours, saturation).clamp_(0, 255)
    return colours.permute(0, 2, 3, 1).round_().to(torch.uint8, memory_format=torch.contiguous_format)
