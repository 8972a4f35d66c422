"""Replays a forward and backward pass as one CUDA graph. Launching its kernels takes longer than they run."""

import gc
import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from cvtool.errors import reason

# Before a shape is recorded, so that all that is lazy has been compiled, tuned and allocated.
_PLAIN_CALLS = 3
# Each keeps a set of gradients.
_MOST_RECORDINGS = 8


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor
    gradients: list[Tensor | None]


@contextmanager
def refusing_to_wait() -> Iterator[None]:
    """torch raises RuntimeError instead of waiting for the GPU. Were it CUDA that refused, in the middle
    of a recording, that could not be ended."""
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)


class Replay:
    def __init__(self, learn: Callable[..., Tensor], parameters: Sequence[Tensor]) -> None:
        """`learn` returns a loss, and gives gradients to `parameters`, which have none when it is called.
        What it launches must depend on the shapes of its arguments alone."""
        self._learn, self._parameters = learn, parameters
        self._calls = Counter[tuple[torch.Size, ...]]()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._most_recordings = _MOST_RECORDINGS
        # Recordings can share memory, as the results of one are used up before the next is played.
        self._pool = torch.cuda.graph_pool_handle()
        # The default stream cannot be recorded, and autograd and cuBLAS remember the stream of plain calls.
        self._stream = torch.cuda.Stream()

    def __call__(self, *batch: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in batch)
        self._calls[shapes] += 1
        if self._calls[shapes] == _PLAIN_CALLS + 1 and len(self._recordings) < self._most_recordings:
            try:
                self._recordings[shapes] = self._record(batch)
            except RuntimeError as error:
                logging.getLogger("cvtool").warning(f"going on without CUDA graphs: {reason(error)}")
                self._most_recordings = 0
                # Destroying the failed graph can free the workspace of cuBLAS that the others write to.
                self._recordings.clear()
                for parameter in self._parameters:
                    parameter.grad = None
        if (recording := self._recordings.get(shapes)) is None:
            return self._plainly(batch)
        for place, tensor in zip(recording.inputs, batch, strict=True):
            place.copy_(tensor)
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.loss.clone()

    def _plainly(self, batch: Sequence[Tensor]) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self._learn(*batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss

    def _record(self, batch: Sequence[Tensor]) -> _Recording:
        graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
        gc.collect()  # freeing an old graph in the middle of a recording would spoil it
        # The loader's thread goes on pinning memory meanwhile, which the default mode forbids.
        with (
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            refusing_to_wait(),
        ):
            loss = self._learn(*inputs)
        return _Recording(graph, inputs, loss, [parameter.grad for parameter in self._parameters])
