"""Small tools for rewriting OpenVINO's graphs."""

from collections.abc import Iterable

import numpy as np
import openvino
from openvino import opset13 as ops

from cvtool.backends.network import Array


def kind_of(value: openvino.Output) -> str:
    """The type of the operation that makes `value`."""
    return str(value.get_node().get_type_name())


def constant(values: Array | float) -> openvino.Node:
    return ops.constant(np.asarray(values, np.float32))


def planes(per_channel: Array) -> openvino.Node:
    """A constant that broadcasts over (B, C, H, W)."""
    return constant(per_channel.reshape(1, -1, 1, 1))


def pointwise(maps: openvino.Node, weights: openvino.Node) -> openvino.Node:
    return ops.convolution(maps, weights, [1, 1], [0, 0], [0, 0], [1, 1])


def weights_of(layer: openvino.Node) -> Array:
    return np.asarray(layer.input_value(1).get_node().get_data())


def with_bias(layer: openvino.Node) -> tuple[openvino.Node, Array]:
    """The operation that adds `layer`'s bias, and that bias; or, if it has none, `layer` and zeros."""
    outputs = len(weights_of(layer))
    readers = [reader.get_node() for reader in layer.output(0).get_target_inputs()]
    if [reader.get_type_name() for reader in readers] == ["Add"] and kind_of(
        readers[0].input_value(1)
    ) == "Constant":
        bias, shape = (
            weights_of(readers[0]),
            (outputs,) if layer.get_type_name() == "MatMul" else (outputs, 1, 1),
        )
        if bias.size == outputs and bias.shape[-len(shape) :] == shape:
            return readers[0], bias.ravel()
    return layer, np.zeros(outputs)


def feed(readers: Iterable[openvino.Input], node: openvino.Node) -> None:
    for reader in readers:
        reader.replace_source_output(node.output(0))
