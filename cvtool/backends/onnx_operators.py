"""Translations to ONNX that torch's tracing exporter lacks or gets wrong."""

from typing import Any

import torch
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]
from torch.onnx.symbolic_helper import parse_args

from cvtool.backends.onnx_graph import OPSET


def register_operators() -> None:
    for name, translate, kinds in (
        ("unflatten", _unflatten, ("v", "i", "v")),
        ("adaptive_avg_pool2d", _adaptive_mean, ("v", "is")),
        ("_upsample_bicubic2d_aa", _antialiased_bicubic, ("v", "v", "b", "v")),
    ):
        register_custom_op_symbolic(f"aten::{name}", parse_args(*kinds)(translate), OPSET)  # type: ignore[arg-type]


def _unflatten(graph: Any, tensor: Any, axis: int, lengths: Any) -> Any:
    """After its own, torch takes the example's shape for that of every picture."""
    rank = tensor.type().dim()
    parts = [lengths if each == axis % rank else _length(graph, tensor, each) for each in range(rank)]
    return graph.op("Reshape", tensor, graph.op("Concat", *parts, axis_i=0))


def _adaptive_mean(graph: Any, tensor: Any, size: list[int]) -> Any:
    """Its own takes only sizes that divide the input's, which those of UperNet's pyramid do not."""
    if size == [1, 1]:
        return graph.op("GlobalAveragePool", tensor)
    for axis, bins in enumerate(size, 2):
        cells, axes, means = _length(graph, tensor, axis), _number(graph, axis), []
        for index in range(bins):
            start = graph.op("Mul", cells, _number(graph, index))
            end = graph.op("Add", graph.op("Add", start, cells), _number(graph, bins - 1))
            edges = (graph.op("Div", edge, _number(graph, bins)) for edge in (start, end))
            means.append(graph.op("ReduceMean", graph.op("Slice", tensor, *edges, axes), axes))
        tensor = graph.op("Concat", *means, axis_i=axis)
    return tensor


def _antialiased_bicubic(graph: Any, tensor: Any, size: Any, align_corners: bool, scales: Any) -> Any:
    """RF-DETR resizes its positions so."""
    if align_corners or size.node().mustBeNone():
        raise RuntimeError("antialiased resizing needs a size, and no align_corners")
    shape = graph.op("Concat", _length(graph, tensor, 0), _length(graph, tensor, 1), size, axis_i=0)
    unused = graph.op("Constant", value_t=torch.tensor([]))
    options = {"mode_s": "cubic", "antialias_i": 1, "exclude_outside_i": 1, "cubic_coeff_a_f": -0.5}
    return graph.op("Resize", tensor, unused, unused, shape, **options)


def _length(graph: Any, tensor: Any, axis: int) -> Any:
    return graph.op("Gather", graph.op("Shape", tensor), _number(graph, axis))


def _number(graph: Any, value: int) -> Any:
    return graph.op("Constant", value_t=torch.tensor([value]))
