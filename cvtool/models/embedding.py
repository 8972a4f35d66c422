"""The encoder of any model, alone: pixels to one vector."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cvtool.models.classifier import Embedding
from cvtool.models.detr.checkpoint import load_detr
from cvtool.models.encoders import FeatureMaps, timm_model
from cvtool.models.layers import Normalize
from cvtool.models.stages import StagedNetwork
from cvtool.models.trainable import Blueprint
from cvtool.models.yolo.darknet import read_darknet


class _MeanOfLastMap(nn.Module):
    def __init__(self, maps: nn.Module) -> None:
        super().__init__()
        self.maps = maps

    def forward(self, images: Tensor) -> Tensor:
        return self.maps(images)[-1].mean((2, 3))


def load_encoder(folder: Path, side: int, darknet_file: str | None = None, **fields: Any) -> StagedNetwork:
    """`fields` are a Blueprint's."""
    blueprint = Blueprint(**fields)
    normalize = Normalize(blueprint.mean, blueprint.std)
    if blueprint.architecture == "timm":
        encoder: Any = Embedding(
            normalize, timm_model(blueprint.encoder, blueprint.encoder_options, folder, num_classes=0)
        )
    elif blueprint.architecture == "detr":
        backbone = load_detr(folder, fields if blueprint.options else None).encoder
        encoder = Embedding(backbone.normalize, _MeanOfLastMap(backbone.network))
    elif darknet_file:
        encoder = Embedding(normalize, _MeanOfLastMap(read_darknet(folder / darknet_file, blueprint).encoder))
    elif isinstance(encoder := blueprint.load(folder, side).encoder, FeatureMaps):
        encoder = Embedding(normalize, _MeanOfLastMap(encoder))
    return StagedNetwork([encoder], (blueprint.example(side),))
