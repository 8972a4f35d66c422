"""A ResNet's stage begins with the sum of two 1×1 convolutions, which is one over both their inputs.

Left apart, one's output has to wait for the other's as a map of floats, which costs more than its products.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import openvino
from openvino import opset13 as ops

from cvtool.backends.network import Array
from cvtool.backends.openvino_graph import feed, planes, pointwise, weights_of, with_bias


class Pair(NamedTuple):
    layers: list[openvino.Node]
    total: openvino.Output

    @property
    def weights(self) -> Array:
        return np.concatenate([weights_of(layer) for layer in self.layers], 1)

    def join(self, inputs: Sequence[openvino.Output], weights: openvino.Node, bias: Array | int = 0) -> None:
        """Puts one convolution with `weights` in their place. `bias` is added to their own."""
        sampled = [
            maps if stride == [1, 1] else ops.max_pool(maps, stride, [1, 1], [0, 0], [0, 0], [1, 1]).output(0)
            for maps, stride in zip(inputs, (layer.get_strides() for layer in self.layers), strict=True)
        ]
        bias = np.sum([with_bias(layer)[1] for layer in self.layers], 0) + bias
        feed(
            self.total.get_target_inputs(), ops.add(pointwise(ops.concat(sampled, 1), weights), planes(bias))
        )


def summed_pairs(layers: Iterable[openvino.Node]) -> Iterator[Pair]:
    terms: dict[openvino.Output, list[openvino.Node]] = {}
    for layer in layers:
        if weights_of(layer).shape[2:] == (1, 1) and not any(
            [*layer.get_pads_begin(), *layer.get_pads_end()]
        ):
            readers = [reader.get_node() for reader in with_bias(layer)[0].output(0).get_target_inputs()]
            if [reader.get_type_name() for reader in readers] == ["Add"]:
                terms.setdefault(readers[0].output(0), []).append(layer)
    return (Pair(layers, total) for total, layers in terms.items() if len(layers) == 2)
