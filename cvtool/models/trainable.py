"""Builds the networks that `finetune` trains, by architecture name, and loads them to predict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cvtool.models.classifier import Classifier
from cvtool.models.colorrl.network import ColouringNetwork, shallow_encoder
from cvtool.models.deeplab import DeepLabDecoder
from cvtool.models.dense import DenseNetwork
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.network import Detr
from cvtool.models.encoders import FeatureMaps, timm_model
from cvtool.models.layers import Normalize
from cvtool.models.stages import StagedNetwork, Trainable
from cvtool.models.unet import UNetDecoder
from cvtool.models.video.checkpoint import video_network, video_weights
from cvtool.models.video.config import VideoConfig
from cvtool.models.weights import load_strictly, read_weights
from cvtool.models.yolo.network import Yolo

# The decoder, the stride of the logits, and whether the encoder's last stage is dilated.
_DENSE = {
    "unet": (UNetDecoder, 2, False),
    "boundary": (UNetDecoder, 1, False),
    "deeplabv3plus": (DeepLabDecoder, 4, True),
}
_VIDEO = ("videomae", "dinov2")
_EXAMPLE_SIDE = 128


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    encoder: str
    encoder_options: Mapping[str, Any]
    mean: Sequence[float]
    std: Sequence[float]
    outputs: int
    options: Mapping[str, Any] = field(default_factory=dict)

    def build(self, pretrained_encoder: Path | None = None) -> Trainable:
        if self.architecture == "transformers":
            from cvtool.models.adapter.detector import AdaptedDetector  # a slow import

            return AdaptedDetector(self.options["preparation"], **self.options["run"])
        if self.architecture in _VIDEO:
            return video_network(VideoConfig(**self.options), self.mean, self.std, self.outputs)
        normalize = Normalize(self.mean, self.std)
        origin = (self.encoder, self.encoder_options, pretrained_encoder)
        if self.architecture == "timm":
            return Classifier(normalize, timm_model(*origin), nn.Identity())
        if self.architecture == "classifier":
            network = timm_model(*origin, num_classes=0)
            return Classifier(normalize, network, nn.Linear(_width_of(network, self.side), self.outputs))
        if self.architecture == "detr":
            detr = Detr(DetrConfig(self.outputs - 1, self.encoder, **self.options))
            detr.encoder.fold_batch_norms()
            return detr
        if self.architecture == "yolov3":
            yolo = Yolo(normalize, FeatureMaps(*origin, dilated=False), self.outputs, **self.options)
            yolo.free_axes = {} if "img_size" in self.encoder_options else {0: (1, 2)}
            return yolo
        if self.architecture == "colorrl":
            encoder = shallow_encoder(*origin)
            parts = (normalize, encoder, UNetDecoder(encoder.channels, encoder.strides), self.outputs)
            dense: DenseNetwork = ColouringNetwork(*parts, self.options["steps"], self.options["diameter"])
        else:
            decoder, stride, dilated = _DENSE[self.architecture]
            encoder = FeatureMaps(*origin, dilated)
            stride = math.gcd(stride, self.side)
            dense = DenseNetwork(
                normalize, encoder, decoder(encoder.channels, encoder.strides), self.outputs, stride
            )
        if "img_size" in self.encoder_options:
            dense.free_axes = {}
        return dense

    def load(self, folder: Path, side: int | None = None) -> Trainable:
        """With the weights in `folder`, for square pictures of `side` if it is a classifier."""
        if self.architecture == "timm":
            return self.build(folder)
        if self.architecture in _VIDEO:
            sized = replace(self, options={**self.options, "size": side})
            model = sized.build()
            weights = video_weights(folder, VideoConfig(**self.options), VideoConfig(**sized.options))
        else:
            model, weights = self.build(), read_weights(folder)
        load_strictly(model, weights, folder)
        return model

    def example(self, side: int) -> torch.Tensor:
        frames = [self.options["frames"]] if self.architecture == "videomae" else []
        return torch.zeros(1, *frames, side, side, 3, dtype=torch.uint8)

    @property
    def side(self) -> int:
        """Of a square picture that the encoder takes."""
        return int(self.encoder_options.get("img_size", _EXAMPLE_SIDE))


def load_network(folder: Path, side: int | None = None, **fields: Any) -> StagedNetwork:
    """`side` is that of the square input, for a classifier. `fields` are a Blueprint's."""
    blueprint = Blueprint(**fields)
    return StagedNetwork(blueprint.load(folder, side).stages(), (blueprint.example(side or blueprint.side),))


def _width_of(network: nn.Module, side: int) -> int:
    """Measured, because what timm's attributes say of it differs from family to family."""
    with torch.no_grad():
        return int(network.eval()(torch.zeros(1, 3, side, side)).shape[1])
