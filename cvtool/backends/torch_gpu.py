"""The tuned GPU path. Callers pin their inputs and wait for their outputs; one thread feeds the device.

cuDNN and cuBLAS round differently at each batch size. So a shape has one size, and a batch that is short
is filled up with copies: a result then depends neither on its neighbours nor on how many there were.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cvtool.backends.batching import Batcher, is_out_of_memory
from cvtool.backends.gpu_network import Fitting, GpuNetwork, Pair, Region
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array
from cvtool.backends.torch_cuda import Cuda
from cvtool.backends.torch_graphs import Graphs
from cvtool.backends.torch_network import checked_device, chosen_dtype, run_stages
from cvtool.errors import CvtoolError
from cvtool.models.folding import fold_batch_norms
from cvtool.models.kernels.resize import Encoding, resize_onto, resize_onto_in_torch
from cvtool.models.kernels.upsample import upsample_and_decide, upsample_and_decide_in_torch
from cvtool.models.stages import CanvasStage, Stage, StagedNetwork

# Input values in a batch, per multiprocessor. On an H100: four of DETR's pictures, or 32 of a classifier's.
_VALUES_PER_MULTIPROCESSOR = 110_000
_LARGEST_BATCH = 32


class Gpu:
    """What the networks on one device share."""

    def __init__(self, cuda: Cuda) -> None:
        self.cuda = cuda
        self.graphs = Graphs(cuda)
        self.batcher = Batcher(self._free_memory)
        self._wait_for_last: Callable[[], None] = lambda: None

    def download(self, tensors: Sequence[Tensor]) -> tuple[list[Tensor], Callable[[], None]]:
        """Ends a batch, and returns when the device starts on it. The next is then put together and
        uploaded in good time, but no sooner, so that more calls can join it."""
        copies, wait = self.cuda.download(tensors)
        self._wait_for_last()
        self._wait_for_last = wait
        return copies, wait

    def _free_memory(self) -> bool:
        had_graphs = self.graphs.give_up()
        self.cuda.empty_cache()
        return had_graphs


@cache
def gpu_named(name: str) -> Gpu:
    return Gpu(Cuda(checked_device(name)))


class _Input(NamedTuple):
    tensor: Tensor
    is_held: bool
    """Already on the device."""
    fitting: Fitting | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """As the network gets it."""
        return (*self.fitting.canvas[::-1], 3) if self.fitting else tuple(self.tensor.shape)


@dataclass(frozen=True)
class _Call:
    inputs: Sequence[_Input]
    dtype: torch.dtype
    held_from: int | None


class _Answer(NamedTuple):
    wait: Callable[[], None]
    copies: list[Array]
    """The outputs that are not held, then whether they overflowed. To be read after `wait`."""
    held: list[Any]


class TorchGpuNetwork(GpuNetwork):
    def __init__(self, network: StagedNetwork, hardware: Hardware) -> None:
        """Takes `network` over, and rewrites it."""
        self._gpu, self._dtype = gpu_named(hardware.device), chosen_dtype(hardware)
        self._batch_size = hardware.batch_size
        stages = [stage.for_gpu() for stage in network.stages if isinstance(stage, Stage)]
        # Another library's model may wait for the device, or keep tensors between calls. It runs as it is.
        is_foreign = bool(network.trials)
        if not is_foreign:
            fold_batch_norms(network)
        self._uses_graphs = not (is_foreign or hardware.one_picture)
        # Triton takes seconds to compile a kernel. The torch versions give the same results.
        self._resize = resize_onto_in_torch if hardware.one_picture else resize_onto
        self._decide = upsample_and_decide_in_torch if hardware.one_picture else upsample_and_decide
        self._canvas_stage = stages[0] if isinstance(stages[0], CanvasStage) else None
        self._encoding = Encoding()
        if self._canvas_stage:
            normalize = self._canvas_stage.normalize
            self._encoding = Encoding(normalize.mean.flatten().tolist(), normalize.scale.flatten().tolist())
        try:
            whole = [stage.to(self._gpu.cuda.device) for stage in stages]
            reduced = whole if is_foreign else [_cast(stage, self._dtype) for stage in whole]
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise CvtoolError(f"{hardware.device} has no room for the model; try another --device") from error
        self._works = {
            dtype: partial(run_stages, each, dtype)
            for each, dtype in ((whole, torch.float32), (reduced, self._dtype))
        }

    def run(self, inputs: Sequence[Array | Fitting], held_from: int | None) -> tuple[Array, ...]:
        if self._canvas_stage:
            inputs = _on_canvas(*inputs, grid=self._canvas_stage.grid)
        return self._answer(_Call([self._staged(each) for each in inputs], self._dtype, held_from))

    def upsample_and_decide(self, planes: Array, region: Region, size: Pair, level: float | None) -> Array:
        answer = self._gpu.batcher(self._upsample, None, (self._staged(planes), region, size, level), 1)
        answer.wait()
        return np.array(answer.copies[0])

    def _staged(self, given: Array | Fitting | Tensor) -> _Input:
        if isinstance(given, Tensor):
            return _Input(given, is_held=True)
        if isinstance(given, Fitting):
            return _Input(self._gpu.cuda.pinned(given.pixels), False, given)
        return _Input(self._gpu.cuda.pinned(given), False)

    def _answer(self, call: _Call) -> tuple[Array, ...]:
        shapes = [each.shape for each in call.inputs]
        size = self._batch_size or usual_batch_size(shapes, self._gpu.cuda.multiprocessors)
        answer = self._gpu.batcher(self._run_batch, (call.dtype, call.held_from, *shapes), call, size)
        answer.wait()
        *outputs, has_overflowed = answer.copies
        if has_overflowed:
            return self._answer(replace(call, dtype=torch.float32))
        return *map(np.array, outputs), *answer.held  # copied, so that pinned memory is soon free again

    def _run_batch(self, calls: list[_Call], size: int) -> list[_Answer]:
        dtype, held_from, count = calls[0].dtype, calls[0].held_from, len(calls)
        inputs = []
        for column in zip(*(call.inputs for call in calls), strict=True):
            rows = [self._fitted(*pair, dtype) for pair in zip(self._uploaded(column), column, strict=True)]
            inputs.append(torch.stack(rows + rows[:1] * (size - count)))
        work = self._works[dtype]
        *outputs, overflows = self._gpu.graphs.run(work, inputs) if self._uses_graphs else work(inputs)
        wanted = outputs[:held_from]
        held = [[output[row].clone() for output in outputs[len(wanted) :]] for row in range(count)]
        copies, wait = self._gpu.download([output[:count] for output in (*wanted, overflows)])
        arrays = [each.numpy() for each in copies]
        # With `...` even one number is a view, which is not read until it has arrived.
        return [_Answer(wait, [array[row, ...] for array in arrays], held[row]) for row in range(count)]

    def _upsample(self, calls: list[tuple[_Input, Region, Pair, float | None]], _: int) -> list[_Answer]:
        ((planes, region, size, level),) = calls
        (uploaded,) = self._uploaded([planes])
        (decisions,), wait = self._gpu.cuda.download([self._decide(uploaded, region, size, level)])
        return [_Answer(wait, [decisions.numpy()], [])]

    def _uploaded(self, inputs: Sequence[_Input]) -> list[Tensor]:
        self._gpu.cuda.select()
        uploads = iter(self._gpu.cuda.upload([each.tensor for each in inputs if not each.is_held]))
        return [each.tensor if each.is_held else next(uploads) for each in inputs]

    def _fitted(self, tensor: Tensor, given: _Input, dtype: torch.dtype) -> Tensor:
        if not (fitting := given.fitting):
            return tensor
        encoding = replace(self._encoding, dtype=dtype) if self._canvas_stage else self._encoding
        return self._resize(tensor, fitting.size, fitting.canvas, encoding, fitting.corner, fitting.fill)


def usual_batch_size(shapes: Sequence[Sequence[int]], multiprocessors: int) -> int:
    """A power of two that is just enough to fill the device, because short batches cost as much as full."""
    room = multiprocessors * _VALUES_PER_MULTIPROCESSOR // max(1, sum(map(math.prod, shapes)))
    return min(_LARGEST_BATCH, 1 << max(0, room.bit_length() - 1))


def _on_canvas(picture: Array | Fitting, *, grid: int) -> list[Array | Fitting]:
    """The inputs of a `CanvasStage`."""
    if not isinstance(picture, Fitting):
        size = picture.shape[1], picture.shape[0]
        picture = Fitting(picture, size, size)
    assert picture.canvas == picture.size
    width, height = (math.ceil(side / grid) * grid for side in picture.size)
    return [replace(picture, canvas=(width, height)), np.array(picture.size[::-1])]


def _cast(stage: Stage, dtype: torch.dtype) -> Stage:
    """With its weights as autocast would make them in every run. Stages share layers, so it is a copy."""
    if stage.needs_fp32 or dtype == torch.float32:
        return stage
    stage = copy.deepcopy(stage)
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif isinstance(layer, nn.Linear):
            layer.to(dtype)
    return stage
