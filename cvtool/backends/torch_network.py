"""Runs a network in torch as it is: one in training, or on a device that no other back end serves."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from cvtool.backends.batching import Batcher
from cvtool.backends.hardware import GPU_BATCH, Hardware
from cvtool.backends.network import Array
from cvtool.errors import CvtoolError, UsageError
from cvtool.models.stages import StagedNetwork

Arrays = tuple[Array, ...]
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Not cuDNN's, which compiles a kernel for every new shape.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TorchNetwork:
    def __init__(self, network: StagedNetwork, hardware: Hardware) -> None:
        self._device = checked_device(hardware.device)
        self._dtype = chosen_dtype(hardware)
        self._network = network.to(self._device)
        self._threads = hardware.threads
        self._batch_size = hardware.batch_size or (1 if self._device.type == "cpu" else GPU_BATCH)
        self._batcher = Batcher()

    def __call__(self, *inputs: Array) -> Arrays:
        return self._answer(inputs, self._dtype)

    def _answer(self, inputs: Arrays, dtype: torch.dtype) -> Arrays:
        kind = dtype, *(array.shape for array in inputs)
        *outputs, has_overflowed = self._batcher(self._run, kind, (inputs, dtype), self._batch_size)
        return self._answer(inputs, torch.float32) if has_overflowed else tuple(outputs)

    def _run(self, calls: list[tuple[Arrays, torch.dtype]], _: int) -> list[Arrays]:
        torch.set_num_threads(self._threads)
        columns = zip(*(inputs for inputs, _ in calls), strict=True)
        tensors = [torch.from_numpy(np.stack(column)).to(self._device) for column in columns]
        outputs = run_stages(self._network.stages, calls[0][1], tensors)
        return list(zip(*(output.cpu().numpy() for output in outputs), strict=True))


class InlineNetwork(TorchNetwork):
    """Runs on the thread of its only caller, in fp32 or bf16. Another thread would get OpenMP threads of its
    own, and once those outnumber the cores, the caller's too would fall asleep after every operation."""

    def __call__(self, *inputs: Array) -> Arrays:
        (outputs,) = self._run([(inputs, self._dtype)], 1)
        return outputs[:-1]


def run_stages(stages: Iterable[nn.Module], dtype: torch.dtype, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The last stage's outputs, with floats in fp32; then, for each picture, whether fp16 overflowed."""
    device = tensors[0].device
    # An infinity or NaN survives every sum, and finite halves never add up to one in fp32.
    total = torch.zeros(len(tensors[0]), device=device)
    for stage in stages:
        is_reduced = not stage.needs_fp32 and dtype != torch.float32
        precision = torch.autocast(
            device.type, dtype if is_reduced else None, is_reduced, cache_enabled=False
        )
        with torch.no_grad(), sdpa_kernel(ATTENTION), precision:
            tensors = [each.float() if each.is_floating_point() else each for each in stage(*tensors)]
        if is_reduced and dtype == torch.float16:
            for each in filter(torch.is_floating_point, tensors):
                total += each[..., None].sum(tuple(range(1, each.ndim + 1)))
    return [*tensors, ~total.isfinite()]


def chosen_dtype(hardware: Hardware) -> torch.dtype:
    """fp16 rounds eight times more finely than bf16, and every CUDA device has it."""
    if hardware.precision == "auto":
        return torch.float16 if hardware.uses_cuda else torch.float32
    if hardware.precision not in _DTYPES:
        raise UsageError(f"--precision {hardware.precision} needs OpenVINO and --device cpu")
    return _DTYPES[hardware.precision]


def checked_device(name: str) -> torch.device:
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= present[device.type]:
        raise CvtoolError(f"torch finds no device {name} on this machine; try --device cpu")
    return device
