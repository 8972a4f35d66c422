"""DETR's convolutional backbone."""

from itertools import pairwise
from typing import Any

import timm
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def resnet(name: str, dilated: bool) -> Any:
    """A timm ResNet that returns the feature maps of its four stages."""
    if not timm.is_model(name):  # timm would fetch a name such as "hf-hub:…"
        raise ValueError(f"unknown backbone {name}")
    return timm.create_model(
        name, features_only=True, out_indices=(1, 2, 3, 4), output_stride=16 if dilated else 32
    )


def fold_batch_norms(backbone: nn.Module) -> None:
    """DETR never updates its batch norms, so each is merged into the convolution before it."""
    for parent in list(backbone.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
