"""Rewrites a converted stage so that its calibrated layers multiply unsigned by signed bytes.

OpenVINO fuses each rounding into the operation before it, and each rescaling into its own layer.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import openvino
from openvino import opset13 as ops

from cvtool.backends.network import Array
from cvtool.backends.openvino_graph import constant, feed, kind_of, planes, pointwise, weights_of, with_bias
from cvtool.backends.openvino_rounding import COLOURS, Scale, rounded_weights, scale_for
from cvtool.backends.openvino_shortcuts import Pair, summed_pairs
from cvtool.backends.ranges import Channels


class _Codes(NamedTuple):
    """A tensor of whole numbers from 0 to 255, and what they stand for."""

    values: openvino.Output
    scale: Scale


def quantise(model: openvino.Model, stage_name: str, ranges: Mapping[str, Channels], has_vnni: bool) -> None:
    layers = _calibrated_layers(model, stage_name, ranges)
    # Rounding a ResNet's first pooled map does more harm than rounding all the others.
    floats = {layer for layer in layers if kind_of(layer.input_value(0)) == "MaxPool"}
    pairs = list(summed_pairs(layers))
    for pair in [pair for pair in pairs if floats.intersection(pair.layers)]:
        pairs.remove(pair)
        if has_vnni:  # and so bf16; in fp32 the products would cost more than the map
            pair.join([layer.input_value(0) for layer in pair.layers], constant(pair.weights))
            floats.update(pair.layers)

    sources = {layer: layer.input_value(0) for layer in layers if layer not in floats}
    shared: dict[openvino.Output, _Codes] = {}
    codes = {}
    for layer, source in sources.items():
        if layer.get_type_name() == "MatMul" or kind_of(source) == "Relu":
            round_input = _token_codes if layer.get_type_name() == "MatMul" else _unsigned_codes
            codes[layer] = shared[source] = shared.get(source) or round_input(source, layers[layer])
        elif signed := _signed_codes(layer, layers[layer]):
            codes[layer] = signed

    for pair in pairs:
        if all(layer in codes for layer in pair.layers):
            _replace_pair(pair, [codes.pop(layer) for layer in pair.layers])
    for layer, its_codes in codes.items():
        is_slow = layer.get_type_name() == "MatMul" and not has_vnni
        (_replace_by_convolution if is_slow else _replace)(layer, its_codes)
    model.validate_nodes_and_infer_types()


def _calibrated_layers(
    model: openvino.Model, stage_name: str, ranges: Mapping[str, Channels]
) -> dict[openvino.Node, Channels]:
    """An operation is named after the torch module that it came from."""
    layers = {}
    for node in model.get_ordered_ops():
        module = node.get_friendly_name().partition("/")[0].removeprefix("__module.")
        channels = ranges.get(f"{stage_name}.{module}")
        if (
            channels is not None
            and _is_plain_layer(node)
            and weights_of(node).shape[1] == channels.shape[1]
            and np.isfinite(channels).all()
            and (channels[1] > channels[0]).any()
        ):
            layers[node] = channels
    return layers


def _is_plain_layer(node: openvino.Node) -> bool:
    if node.get_type_name() not in ("Convolution", "MatMul") or kind_of(node.input_value(1)) != "Constant":
        return False
    if node.get_type_name() == "Convolution":
        return bool(node.get_attributes()["auto_pad"] == "explicit")
    return (
        node.get_attributes() == {"transpose_a": False, "transpose_b": True}
        and len(node.get_output_partial_shape(0)) in (3, 4)
        # OpenVINO miscompiles the scaling of a linear layer's output if that has other readers too.
        and "MatMul" not in map(kind_of, node.input_value(0).get_node().input_values())
    )


def _token_codes(tokens: openvino.Output, channels: Channels) -> _Codes:
    """OpenVINO has no rounding with a range for each channel of the last axis."""
    scale = scale_for(*channels)
    scaled = ops.multiply(tokens, constant(1 / scale.step))
    if scale.low.any():
        scaled = ops.add(scaled, constant(-scale.low / scale.step))
    return _Codes(_rounded(scaled.output(0), constant(0), constant(255)), scale)


def _unsigned_codes(maps: openvino.Output, channels: Channels) -> _Codes:
    """Shortcuts read the bytes too, so that no map of floats is ever written."""
    readers = maps.get_target_inputs()
    codes = _map_codes(maps, scale_for(0 * channels[0], *channels[1:]))
    feed(readers, ops.multiply(codes.values, planes(codes.scale.step)))
    return codes


def _signed_codes(convolution: openvino.Node, channels: Channels) -> _Codes | None:
    """The convolution's padding is moved before the rounding, since a zero is no longer the code 0."""
    maps, (low, high, mean) = convolution.input_value(0), channels
    if len(low) != COLOURS:
        scale = scale_for(np.minimum(low, 0), np.maximum(high, 0), mean)
    elif (colour := _subtracted_from_pixels(maps)) is not None:
        scale = Scale(-colour, np.ones(COLOURS), np.zeros(COLOURS))  # the pixels' own bytes
    else:  # conversion has moved their divisor into the weights, so the ranges are in other units
        return None
    before, after = convolution.get_pads_begin(), convolution.get_pads_end()
    if any([*before, *after]):
        maps = ops.pad(maps, [0, 0, *before], [0, 0, *after], "constant", np.float32(0)).output(0)
        convolution.set_pads_begin([0, 0])
        convolution.set_pads_end([0, 0])
    return _map_codes(maps, scale)


def _subtracted_from_pixels(maps: openvino.Output) -> Array | None:
    """The mean colour, if `maps` is the uint8 picture less that."""
    if kind_of(maps) != "Add":
        return None
    pixels, shift = maps.get_node().input_values()
    while kind_of(pixels) in ("Transpose", "Convert"):
        pixels = pixels.get_node().input_value(0)
    if (kind_of(pixels), pixels.element_type, kind_of(shift)) != ("Parameter", openvino.Type.u8, "Constant"):
        return None
    return np.broadcast_to(-weights_of(maps.get_node()).ravel(), COLOURS)


def _map_codes(maps: openvino.Output, scale: Scale) -> _Codes:
    return _Codes(_rounded(maps, planes(scale.low), planes(scale.low + 255 * scale.step)), scale)


def _rounded(values: openvino.Output, low: openvino.Node, high: openvino.Node) -> openvino.Output:
    return ops.fake_quantize(values, low, high, constant(0), constant(255), 256).output(0)


def _replace(layer: openvino.Node, codes: _Codes) -> None:
    weights, bias = _for_codes(weights_of(layer), codes.scale)
    readers = layer.output(0).get_target_inputs()
    layer.set_arguments([codes.values, weights.output(0)])
    feed(readers, ops.add(layer, constant(bias) if layer.get_type_name() == "MatMul" else planes(bias)))


def _replace_pair(pair: Pair, codes: list[_Codes]) -> None:
    scale = Scale(*np.hstack([each.scale for each in codes]))
    pair.join([each.values for each in codes], *_for_codes(pair.weights, scale))


def _replace_by_convolution(linear: openvino.Node, codes: _Codes) -> None:
    """Without VNNI, OpenVINO's int8 matrix product is slower than fp32, and its 1×1 convolution twice as
    fast. Convolutions keep channels last, so the transposes move nothing."""
    weights, bias = _for_codes(weights_of(linear)[..., None, None], codes.scale)
    last, own_bias = with_bias(linear)
    is_grid = len(linear.get_output_partial_shape(0)) == 4
    maps = ops.transpose(codes.values if is_grid else ops.unsqueeze(codes.values, [1]), [0, 3, 1, 2])
    grid = ops.transpose(ops.add(pointwise(maps, weights), planes(bias + own_bias)), [0, 2, 3, 1])
    feed(last.output(0).get_target_inputs(), grid if is_grid else ops.squeeze(grid, [1]))


def _for_codes(weights: Array, scale: Scale) -> tuple[openvino.Node, Array]:
    integers, steps, bias = rounded_weights(weights, scale)
    return ops.multiply(ops.convert(ops.constant(integers), "f32"), constant(steps)), bias
