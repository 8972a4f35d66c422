"""Builds a video network, and fills it from a run, a checkpoint of transformers, or DINOv2."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from cvtool.errors import CvtoolError
from cvtool.models.stages import Trainable
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.inflation import inflated, resized_positions
from cvtool.models.video.layout import from_transformers, to_transformers
from cvtool.models.video.networks import ClipClassifier, ClipEncoder, MaskedAutoencoder
from cvtool.models.weights import read_weights, renamed


def video_network(
    config: VideoConfig, mean: Sequence[float], std: Sequence[float], classes: int
) -> Trainable:
    if classes:
        return ClipClassifier(config, mean, std, classes)
    return (MaskedAutoencoder if config.decoder_depth else ClipEncoder)(config, mean, std)


def video_weights(folder: Path, saved: VideoConfig, wanted: VideoConfig | None = None) -> dict[str, Tensor]:
    """Under our names, with the learnt positions moved to the frames and size of `wanted`."""
    weights, wanted = read_weights(folder), wanted or saved
    try:
        if any("layer_scale1" in name for name in weights):
            return inflated(renamed(weights, [(r"^dinov2\.", "")]), replace(saved, **wanted.extent))
        if "encoder.embed.weight" not in weights:
            weights = from_transformers(weights, saved)
        if saved.like_image_model:
            weights["encoder.positions"] = resized_positions(
                weights["encoder.positions"], saved.grid, wanted.grid
            )
    except (KeyError, RuntimeError, ValueError) as error:
        raise CvtoolError(
            f"the tensors in {folder} do not fit its configuration ({error!r}); get both from the same model"
        ) from error
    return weights


def transformers_file(folder: Path, options: Mapping[str, Any]) -> bytes:
    """The model.safetensors for a network with these `VideoConfig` options."""
    config = VideoConfig(**options)
    return save(to_transformers(video_weights(folder, config), config), {"format": "pt"})
