"""Writes an ONNX graph as ordinary Python: `op.Relu(a + b)` adds its nodes to the graph being built."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike
from onnxscript import GraphBuilder

Value = Any
"""A tensor of the graph. It has + - * /, and dividing integers drops the remainder."""

OPSET = 18
"""The first in which Resize can antialias."""

_builders: list[GraphBuilder] = []
"""That of the main graph, then those of the loops being written."""


class _Operators:
    def __getattr__(self, name: str) -> Any:
        return getattr(_builders[-1].op, name)


op: Any = _Operators()


@contextmanager
def new_graph(name: str) -> Iterator[ir.Graph]:
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name=name)
    with _building(GraphBuilder(graph)):
        yield graph


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    return op.Constant(value=ir.tensor(np.asarray(values, dtype)))


def cast(value: Value, dtype: DTypeLike) -> Value:
    return op.Cast(value, to=ir.DataType.from_numpy(np.dtype(dtype)))


def part(vector: Value, index: int | Sequence[int] | Value) -> Value:
    """`vector[index]`."""
    return op.Gather(vector, index if isinstance(index, ir.Value) else constant(index))


def length(value: Value, axis: int = 0) -> Value:
    return part(op.Shape(value), axis)


def joined(*numbers: Value) -> Value:
    """One vector of integers, such as a shape, from scalars and vectors."""
    values = (each if isinstance(each, ir.Value) else constant(each) for each in numbers)
    return op.Concat(*(op.Reshape(each, [-1]) for each in values), axis=0)


def count(flags: Value) -> Value:
    return op.ReduceSum(cast(flags, np.int64), keepdims=0)


def tally(numbers: Value, limit: Value) -> Value:
    """How often each number below `limit` occurs."""
    flat = op.Reshape(numbers, [-1])
    zeros, ones = op.Expand(constant(0), joined(limit)), op.Expand(constant(1), op.Shape(flat))
    return op.ScatterElements(zeros, flat, ones, reduction="add")


def for_each(times: Value, step: Callable[..., Sequence[Value]], *state: Value) -> list[Value]:
    """`step(index, *state)` gives the next state, whose shapes may change."""
    return _loop(times, lambda *inputs: (constant(True), *step(*inputs)), state)


def only_if(flag: Value, step: Callable[[Value], Value], value: Value) -> Value:
    """`step(value)` if `flag` holds, and else `value`."""
    return for_each(cast(flag, np.int64), lambda _, same: [step(same)], value)[0]


def until_done(step: Callable[..., Sequence[Value]], *state: Value) -> list[Value]:
    """`step(*state)` gives whether to go on, then the next state."""
    return _loop(None, lambda index, *state: step(*state), state)


def stacked(times: Value, step: Callable[[Value], Value], shape: Value = None) -> Value:
    """`step(index)` for each index, one at a time, which bounds the memory. If `times` may be 0, the stack
    has to be told the `shape` of each."""
    (stack,) = _loop(times, lambda index: (constant(True), step(index)), ())
    return stack if shape is None else op.Reshape(stack, joined(times, shape), allowzero=1)


def spliced(graph: ir.Graph, inputs: dict[str, Value]) -> list[Value]:
    """Moves all of `graph` into the one being built, and gives its outputs."""
    builder = _builders[-1]
    prefix = f"network{len(builder.root.graph.initializers)}/"
    nodes, weights, outputs = list(graph), list(graph.initializers.values()), list(graph.outputs)
    graph.outputs.clear()
    graph.initializers.clear()
    for formal in graph.inputs:
        formal.replace_all_uses_with(inputs[str(formal.name)])
    for value in [*weights, *(value for node in graph.all_nodes() for value in node.outputs)]:
        value.name, value.shape = f"{prefix}{value.name}", None
    for node in graph.all_nodes():
        node.name = f"{prefix}{node.name}"
    for weight in weights:
        builder.root.graph.register_initializer(weight)
    graph.remove(nodes)
    builder.graph.extend(nodes)
    return outputs


def _loop(times: Value, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> list[Value]:
    outer = _builders[-1]
    name = f"{outer.graph.name}.loop{outer.graph.num_nodes()}"
    index = ir.val(f"{name}.index", ir.DataType.INT64, [])
    carried = [ir.val(f"{name}.state{place}", each.dtype) for place, each in enumerate(state)]
    inputs = [index, ir.val(f"{name}.goes_on", ir.DataType.BOOL, []), *carried]
    body = ir.Graph(inputs, [], nodes=[], opset_imports={"": OPSET}, name=name)
    inner = GraphBuilder(body, parent=outer)
    inner.push_module(name)
    with _building(inner):
        body.outputs.extend([op.Identity(each) for each in step(index, *carried)])
    results = op.Loop(times, constant(True), *state, body=body, _outputs=len(body.outputs) - 1)
    results = [results] if isinstance(results, ir.Value) else list(results)
    for result, last in zip(results, body.outputs[1:], strict=True):
        result.type, result.shape = last.type, None
    return list(results)


@contextmanager
def _building(builder: GraphBuilder) -> Iterator[None]:
    _builders.append(builder)
    earlier = ir.set_value_magic_handler(op)
    try:
        yield
    finally:
        ir.set_value_magic_handler(earlier)
        _builders.pop()
