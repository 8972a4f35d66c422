"""Merges batch norms into the convolutions before them, in a network of any design."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from timm.layers.conv2d_same import Conv2dSame
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torch.overrides import TorchFunctionMode

from cvtool.models.stages import StagedNetwork

# These types exactly: others do more, such as standardising their weights.
_CONVOLUTIONS, _NORMS = (nn.Conv2d, Conv2dSame), (nn.BatchNorm2d, BatchNormAct2d)


def fold_batch_norms(network: StagedNetwork) -> None:
    """A run on the example inputs shows which norms are the only readers of a convolution's output."""
    pairs = _exclusive_pairs(network) if any(type(each) in _NORMS for each in network.modules()) else {}
    for norm, convolution in pairs.items():
        fused = fuse_conv_bn_eval(convolution, norm)
        convolution.weight, convolution.bias = fused.weight, fused.bias
    for name, layer in list(network.named_modules(remove_duplicate=False)):
        if layer in pairs:
            network.set_submodule(name, layer.act if isinstance(layer, BatchNormAct2d) else nn.Identity())


def _exclusive_pairs(network: StagedNetwork) -> dict[Any, Any]:
    """Each such norm with its convolution."""
    calls: list[tuple[Any, Tensor, Tensor]] = []
    with ExitStack() as hooks, torch.no_grad(), _Readings() as readings:
        for layer in network.modules():
            if type(layer) in (*_CONVOLUTIONS, *_NORMS):
                hooks.enter_context(
                    layer.register_forward_hook(
                        lambda layer, given, made: calls.append((layer, given[0], made))
                    )
                )
        tensors = network.example_inputs
        for stage in network.stages:
            tensors = stage(*tensors)
        readings.counts.update(tensors)
    uses = Counter(layer for layer, _, _ in calls)
    makers = {made: layer for layer, _, made in calls if type(layer) in _CONVOLUTIONS and uses[layer] == 1}
    return {
        norm: makers[given]
        for norm, given, _ in calls
        if type(norm) in _NORMS and norm.track_running_stats
        if uses[norm] == 1 and given in makers and readings.counts[given] == 1
    }


class _Readings(TorchFunctionMode):
    """Counts how often each tensor goes into making another."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[Tensor] = Counter()

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **kwargs or {})
        if list(_tensors_in([result])):
            self.counts.update(_tensors_in([*args, *(kwargs or {}).values()]))
        return result


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each)
