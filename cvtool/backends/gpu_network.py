"""What a network on a GPU offers beyond `Network`. Predictors ask for it without importing torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from cvtool.backends.network import Array, Network

Pair = tuple[int, int]
"""Across, down."""
Region = tuple[float, float, float, float]


@dataclass(frozen=True)
class Fitting:
    """An input that the GPU makes: `pixels` at `size`, from `corner` on, on a `canvas` of `fill`."""

    pixels: Array
    size: Pair
    canvas: Pair
    corner: Pair = (0, 0)
    fill: int = 0


class GpuNetwork(ABC):
    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        return self.run(inputs, None)

    @abstractmethod
    def run(self, inputs: Sequence[Array | Fitting], held_from: int | None) -> tuple[Array, ...]:
        """Outputs from position `held_from` on stay on the GPU. They have a shape and can be sliced, but
        only a GpuNetwork can read them."""

    @abstractmethod
    def upsample_and_decide(self, planes: Array, region: Region, size: Pair, level: float | None) -> Array:
        """As the kernel of that name does."""


def run_holding(network: Network, array: Array, held_from: int | None) -> tuple[Array, ...]:
    """For outputs that only go on to another step of the same back end."""
    return network.run([array], held_from) if isinstance(network, GpuNetwork) else network(array)
