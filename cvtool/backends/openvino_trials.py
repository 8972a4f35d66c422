"""Holds a converted network against torch. A trace can keep a branch, or a size, that fits one input only."""

from collections.abc import Sequence

import numpy as np
import openvino
import torch
from torch import Tensor

from cvtool.backends.network import Array, Unconvertible
from cvtool.models.stages import Stage

# Of an output's standard deviation. Rounding stays a hundred times below it.
_TOLERANCE = 0.01
# Queries whose scores all but tie may come out of a top-k in either order.
_LEAST_AGREEMENT = 0.9


def check_conversion(
    core: openvino.Core, converted: Sequence[tuple[openvino.Model, Stage]], trials: Sequence[Sequence[Tensor]]
) -> None:
    """Raises Unconvertible unless each stage gives, in fp32, what torch does for each of `trials`."""
    generator = torch.Generator().manual_seed(0)
    for model, stage in converted if trials else ():
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        with torch.no_grad():
            outputs = [stage(*inputs) for inputs in trials]
        for inputs, expected in zip(trials, outputs, strict=True):
            got = compiled([tensor.contiguous().numpy() for tensor in inputs]).to_tuple()
            if not all(_agree(ours, theirs.numpy()) for ours, theirs in zip(got, expected, strict=True)):
                raise Unconvertible("the converted network gives other results")
        # Flat features would tie everywhere in the next stage, and so hide a fault or feign one.
        trials = [
            [each + torch.randn(each.shape, generator=generator) for each in given] for given in outputs
        ]


def _agree(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    is_close = np.isclose(ours, theirs, rtol=1e-4, atol=_TOLERANCE * theirs.std() + 1e-6)
    return bool(is_close.mean() >= _LEAST_AGREEMENT)
