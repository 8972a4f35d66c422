"""Replays a network's hundreds of launches as one, for the shapes that keep coming."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from torch import Tensor

from cvtool.backends.torch_cuda import Cuda
from cvtool.errors import reason

Work = Callable[[list[Tensor]], list[Tensor]]

# A capture costs about two plain runs. It needs one before it, for cuDNN to choose its kernels.
_PLAIN_RUNS = 2
MOST_GRAPHS = 24
"""Of each network. Later shapes run plainly: replacing graphs could cost more than it saves."""


class _Graph(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], None]
    outputs: list[Tensor]


class Graphs:
    """Those of one device."""

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda
        self._graphs: defaultdict[Work, dict[Hashable, _Graph]] = defaultdict(dict)
        self._runs: Counter[Hashable] = Counter()
        self._may_capture = True

    def run(self, work: Work, inputs: list[Tensor]) -> list[Tensor]:
        """It may keep `inputs` and write to them. The outputs last until the next run of any work."""
        graphs, shapes = self._graphs[work], tuple((each.shape, each.dtype) for each in inputs)
        if graph := graphs.get(shapes):
            for kept, given in zip(graph.inputs, inputs, strict=True):
                kept.copy_(given)
        elif self._may_capture and len(graphs) < MOST_GRAPHS and self._runs[work, shapes] >= _PLAIN_RUNS:
            graph = self._capture(work, inputs)
        if not graph:
            outputs = work(inputs)
            self._runs[work, shapes] += 1
            return outputs
        graphs[shapes] = graph
        graph.replay()
        return graph.outputs

    def give_up(self) -> bool:
        """Frees their memory for good. Says whether there were any."""
        had_any = any(self._graphs.values())
        if had_any:
            _, wait = self._cuda.download([])
            wait()
            self._graphs.clear()
            self._may_capture = False
        return had_any

    def _capture(self, work: Work, inputs: list[Tensor]) -> _Graph | None:
        try:
            return _Graph(inputs, *self._cuda.capture(lambda: work(inputs)))
        except RuntimeError as error:
            logging.getLogger("cvtool").info(f"no more CUDA graphs are made: {reason(error)}")
            self._may_capture = False  # torch may have let go of the shared memory pool
            return None
