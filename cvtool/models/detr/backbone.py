"""DETR's convolutional backbone."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from cvtool.errors import CvtoolError
from cvtool.models.encoders import timm_model
from cvtool.models.layers import Normalize


class Backbone(nn.Module):
    def __init__(self, name: str, dilated: bool) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.stride = 16 if dilated else 32
        try:
            self.network = timm_model(
                name, {}, None, features_only=True, out_indices=(1, 2, 3, 4), output_stride=self.stride
            )
        except (RuntimeError, TypeError, IndexError) as error:
            raise CvtoolError(f"{name} cannot be DETR's backbone ({error!r})") from error
        self.channels: list[int] = self.network.feature_info.channels()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """(B, H, W, 3) uint8 RGB to the maps of a ResNet's four stages, finest first."""
        return self.network(self.normalize(pixels))

    def fold_batch_norms(self) -> None:
        """DETR never updates its batch norms, so each is merged into the convolution before it."""
        for parent in list(self.eval().modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
