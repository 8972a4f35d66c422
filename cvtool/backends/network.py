"""A network as the rest of the program sees it: arrays in, arrays out."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from cvtool.backends.hardware import ONNX_GRAPH, Hardware

if TYPE_CHECKING:
    from cvtool.models.stages import StagedNetwork

Array = NDArray[Any]


class Network(Protocol):
    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        """Runs one picture's arrays, which have no batch axis. Safe to call from several threads."""


class Unconvertible(Exception):
    """OpenVINO cannot run this network, so torch has to."""


class Weights(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str:
        """Changes whenever the weights do, and is quick to get."""

    @property
    def cache(self) -> Path:
        """Where things made from these weights are kept."""

    @property
    def ranges_file(self) -> Path:
        """Where their calibration ranges are, if they have any."""

    def folder(self) -> Path:
        """The files themselves. May be slow, so it is called only to build the network."""


@dataclass(frozen=True)
class Recipe:
    """How to build a network, in terms that need no torch until it is built."""

    loader: str
    """"module:function" that takes the weights' folder and `options`."""
    weights: Weights
    options: Mapping[str, object] = field(default_factory=dict)
    is_small: bool = False
    """Whether cores are better spent on a picture each than on one picture together."""

    def build(self) -> StagedNetwork:
        loader: Callable[..., StagedNetwork] = pkgutil.resolve_name(self.loader)
        return loader(self.weights.folder(), **self.options).eval().requires_grad_(False)


def load_network(recipe: Recipe, hardware: Hardware) -> Network:
    if hardware is ONNX_GRAPH:
        from cvtool.backends.onnx_network import OnnxNetwork

        return OnnxNetwork(recipe)
    if hardware.uses_openvino:
        from cvtool.backends.openvino_network import OpenVinoNetwork

        with suppress(Unconvertible):
            return OpenVinoNetwork(recipe, hardware)
    if hardware.uses_cuda:
        from cvtool.backends.torch_gpu import TorchGpuNetwork

        return TorchGpuNetwork(recipe.build(), hardware)
    from cvtool.backends.torch_network import TorchNetwork

    return TorchNetwork(recipe.build(), hardware)
