"""Runs a network in torch: on a GPU, or on a processor that OpenVINO has no build for."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
import torch

from cvtool.backends.hardware import GPU_BATCH, Hardware
from cvtool.backends.network import Array
from cvtool.errors import CvtoolError
from cvtool.models.stages import StagedNetwork

Arrays = tuple[Array, ...]
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class TorchNetwork:
    def __init__(self, network: StagedNetwork, hardware: Hardware) -> None:
        self._device = checked_device(hardware.device)
        automatic = "fp16" if self._device.type == "cuda" else "fp32"
        self._dtype = _DTYPES[automatic if hardware.precision == "auto" else hardware.precision]
        self._network = network.to(self._device)
        self._threads = hardware.threads
        self._batcher = Batcher(
            self._run, hardware.batch_size or (1 if self._device.type == "cpu" else GPU_BATCH)
        )

    def __call__(self, *inputs: Array) -> Arrays:
        return self._batcher(inputs)

    def _run(self, batch: Arrays) -> Arrays:
        torch.set_num_threads(self._threads)
        tensors = [torch.from_numpy(array).to(self._device) for array in batch]
        for stage in self._network.stages:
            reduced = not stage.needs_fp32 and self._dtype != torch.float32
            with torch.inference_mode(), torch.autocast(self._device.type, self._dtype, enabled=reduced):
                tensors = [out.float() if out.is_floating_point() else out for out in stage(*tensors)]
        return tuple(tensor.cpu().numpy() for tensor in tensors)


class Batcher:
    """Joins calls that are waiting at the same time, and have the same shapes, into one batch.

    Nothing is padded, so a result cannot depend on its neighbours, and no call waits for company.
    """

    def __init__(self, run: Callable[[Arrays], Arrays], batch_size: int) -> None:
        self._run = run
        self._batch_size = batch_size
        self._waiting: dict[Future[Arrays], Arrays] = {}
        self._turn = threading.Lock()

    def __call__(self, inputs: Arrays) -> Arrays:
        own: Future[Arrays] = Future()
        self._waiting[own] = inputs
        with self._turn:
            if not own.done():
                waiting = self._waiting.copy().items()
                alike = [
                    call for call, other in waiting if call is not own and _shapes(other) == _shapes(inputs)
                ]
                self._answer([own, *alike][: self._batch_size])
        return own.result()

    def _answer(self, calls: Sequence[Future[Arrays]]) -> None:
        columns = zip(*(self._waiting[call] for call in calls), strict=True)
        outputs = self._run(tuple(np.stack(column) for column in columns))
        for position, call in enumerate(calls):
            del self._waiting[call]
            call.set_result(tuple(output[position] for output in outputs))


def _shapes(arrays: Arrays) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays]


def checked_device(name: str) -> torch.device:
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= present[device.type]:
        raise CvtoolError(f"torch finds no device {name} on this machine; try --device cpu")
    return device
