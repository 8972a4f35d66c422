"""Records calibration ranges while a network runs in torch."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cvtool.backends.ranges import Channels
from cvtool.models.stages import Stage

# Smaller layers (heads, object queries, attention's projections in DETR) cost little and decide much.
# A small convolution is taken all the same, since the maps around it are bytes.
_FEWEST_OUTPUTS, _FEWEST_CELLS, _FEWEST_LINEAR_PRODUCTS = 32, 4, 10**8


@contextmanager
def recording_ranges(stages: Iterable[Stage]) -> Iterator[dict[str, Channels]]:
    """The ranges of the layers worth running in int8, over all that `stages` are given within the block."""
    layers: dict[str, Channels] = {}
    calls: dict[str, int] = {}

    def record(name: str, layer: nn.Linear | nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        is_linear = isinstance(layer, nn.Linear)
        places = (inputs[0] if is_linear else inputs[0].movedim(1, -1)).flatten(0, -2)
        if len(places) < (_FEWEST_LINEAR_PRODUCTS / layer.weight.numel() if is_linear else _FEWEST_CELLS):
            return
        now = torch.stack([places.amin(0), places.amax(0), places.mean(0)]).float().numpy(force=True)
        low, high, mean = layers.get(name, now)
        calls[name] = calls.get(name, 0) + 1
        layers[name] = np.stack(
            [np.minimum(low, now[0]), np.maximum(high, now[1]), mean + (now[2] - mean) / calls[name]]
        )

    with ExitStack() as hooks:
        for stage in stages:
            for path, layer in () if stage.needs_fp32 else stage.named_modules():
                if (
                    isinstance(layer, nn.Linear | nn.Conv2d)
                    and getattr(layer, "groups", 1) == 1
                    and len(layer.weight) >= _FEWEST_OUTPUTS
                ):
                    name = f"{type(stage).__name__}.{path}"
                    hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        yield layers
