"""Builds the network of a published checkpoint, or of a run that started from one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.errors import UsageError
from cvtool.models.adapter import stages
from cvtool.models.adapter.box_stages import detector_stages, grid_of
from cvtool.models.adapter.detector import AdaptedDetector
from cvtool.models.adapter.loading import explained, load_model, require_unused
from cvtool.models.adapter.preparation import PADDING, Preparation
from cvtool.models.stages import Stage, StagedNetwork
from cvtool.models.weights import load_strictly, read_weights

_STAGES: dict[str, Any] = {
    "boxes": detector_stages,
    "labels": stages.classifier_stages,
    "queries": stages.query_stages,
    "pixels": stages.pixel_stages,
}
# Of the pictures that a network is traced on and tried on.
_TRACED, _TRIED = (640, 480), [(333, 517), (500, 400)]


def load_network(
    folder: Path, gives: str, preparation: Mapping[str, Any], run: Mapping[str, Any] | None, **options: object
) -> StagedNetwork:
    """`run` has the arguments of an `AdaptedDetector`, and `options` are for the stages of `gives`."""
    prepared = Preparation(**preparation)
    model, missing = open_model(folder, preparation, run)
    if not run:  # a run has learnt its boxes at whatever size it has
        require_grid(model, prepared)
    example = random_pixels(prepared)
    steps = _STAGES[gives](model, prepared, **options)
    network = StagedNetwork(steps, (example,)).eval()
    network.trials = [(random_pixels(prepared, size),) for size in _TRIED[: 1 if prepared.canvas else None]]
    try_out(steps, example, missing, folder)
    return network


def open_model(
    folder: Path, preparation: Mapping[str, Any], run: Mapping[str, Any] | None
) -> tuple[Any, list[Tensor]]:
    """With those of its tensors that the checkpoint lacks."""
    if not run:
        return load_model(folder)
    detector = AdaptedDetector(preparation, **run)
    load_strictly(detector, read_weights(folder), folder)
    return detector.model.eval(), []


def require_grid(model: Any, preparation: Preparation) -> None:
    grid = grid_of(model.config)
    if any(side % grid for side in preparation.canvas or ()):
        nearest = max(1, round(preparation.side / grid)) * grid
        raise UsageError(f"--size must be a multiple of {grid} for this model, such as {nearest}")


def try_out(network: Sequence[Stage], pixels: Tensor, missing: list[Tensor], folder: Path) -> None:
    """Raises CvtoolError if the network cannot take `pixels`, or needs a tensor that is `missing`."""

    def run() -> tuple[Tensor, ...]:
        tensors: tuple[Tensor, ...] = (pixels,)
        for stage in network:
            tensors = stage(*tensors)
        return tensors

    size = f"{pixels.shape[2]}×{pixels.shape[1]}"
    with explained(f"the model in {folder} cannot take pictures of {size} (see --size)"), torch.no_grad():
        run()
        require_unused(missing, run, folder)


def random_pixels(preparation: Preparation, size: tuple[int, int] = _TRACED) -> Tensor:
    """Coloured blots, as a picture of `size` reaches the network."""
    resized = preparation.resized(size)
    width, height = preparation.canvas or resized
    blots = torch.rand(1, 3, 24, 24, generator=torch.Generator().manual_seed(size[0]))
    pixels = 255 * functional.interpolate(blots, (height, width), mode="bilinear").permute(0, 2, 3, 1)
    if preparation.hides_padding:
        pixels[:, resized[1] :] = pixels[:, :, resized[0] :] = PADDING
    return (pixels if preparation.in_floats else pixels.byte()).contiguous()
