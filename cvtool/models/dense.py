"""Any decoder on any encoder, with a head that gives logits for every place in the picture."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from cvtool.models.encoders import FeatureMaps
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage, Trainable


class DenseNetwork(Stage, Trainable):
    head: nn.Conv2d
    free_axes = {0: (1, 2)}

    def __init__(
        self, normalize: Normalize, encoder: FeatureMaps, decoder: Any, outputs: int, stride: int
    ) -> None:
        """`decoder` has a `width` and a `stride`. The logits come at `stride`."""
        super().__init__()
        self.normalize = normalize
        self.encoder = encoder
        self.decoder = decoder
        self.stride = stride
        # Where the decoder stops short of `stride`, each of its cells predicts a block of finer ones.
        self._block = max(1, decoder.stride // stride)
        self.head = nn.Conv2d(decoder.width, outputs * self._block**2, 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """(B, H, W, 3) uint8 RGB to (B, outputs, H / stride, W / stride) logits."""
        return (self.logits(self.features(pixels), pixels),)

    def features(self, pixels: Tensor) -> Tensor:
        return self.decoder(self.encoder(self.normalize(pixels)))

    def logits(self, features: Tensor, pixels: Tensor) -> Tensor:
        logits = self.head(features)
        if self._block > 1:
            logits = functional.pixel_shuffle(logits, self._block)
        size = (pixels.shape[1] // self.stride, pixels.shape[2] // self.stride)
        if logits.shape[2:] != size:  # encoders that do not pad, or whose stride is no power of two
            logits = functional.interpolate(logits, size, mode="bilinear")
        return logits

    def stages(self) -> list[Stage]:
        return [self]
