"""Every call that only CUDA has. All that is built on these also runs on the CPU, in the tests.

Networks run on the default stream, so each batch is done with its memory before the next one uses it.
"""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from cvtool.backends.network import Array

warnings.filterwarnings("ignore", "Synchronization debug mode|The CUDA Graph is empty")


class Cuda:
    def __init__(self, device: torch.device) -> None:
        self.device = torch.device(
            "cuda", torch.cuda.current_device() if device.index is None else device.index
        )
        self.multiprocessors: int = torch.cuda.get_device_properties(self.device).multi_processor_count
        self._uploading, self._capturing = torch.cuda.Stream(self.device), torch.cuda.Stream(self.device)
        self._pool = torch.cuda.graph_pool_handle()
        torch.backends.cudnn.allow_tf32 = False  # or fp32 convolutions would round as fp16 does

    def pinned(self, array: Array) -> Tensor:
        """A copy that the GPU can fetch by itself. Torch reuses its memory only once that has happened."""
        with torch.cuda.device(self.device):
            tensor = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
        tensor.numpy()[...] = array
        return tensor

    def select(self) -> None:
        """Makes it this thread's device, as the methods below need."""
        torch.cuda.set_device(self.device)

    def upload(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Beside the work that is under way. Work queued from now on waits for it."""
        with torch.cuda.stream(self._uploading):
            uploaded = [tensor.to(self.device, non_blocking=True) for tensor in tensors]
        computing = torch.cuda.current_stream()
        computing.wait_stream(self._uploading)
        for tensor in uploaded:
            tensor.record_stream(computing)
        return uploaded

    def download(self, tensors: Sequence[Tensor]) -> tuple[list[Tensor], Callable[[], None]]:
        """Copies on the host, and what any thread must call before it reads them."""
        copies = [tensor.contiguous().to("cpu", non_blocking=True) for tensor in tensors]
        done = torch.cuda.Event(blocking=True)  # waiting threads sleep, and leave their cores to decoding
        done.record()
        return copies, done.synchronize

    def empty_cache(self) -> None:
        """cuBLAS, cuDNN and Triton also ask the driver for memory, and cannot have what torch keeps."""
        torch.cuda.empty_cache()

    def capture(self, work: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
        """A function that does `work` again, and the tensors that it writes. All graphs share their memory,
        so those last only until any is replayed. Raises RuntimeError if the work cannot be captured."""
        graph, usual_mode = torch.cuda.CUDAGraph(), torch.cuda.get_sync_debug_mode()
        # Not `torch.cuda.graph`, which waits for the device and empties the caches of both allocators.
        with torch.cuda.stream(self._capturing):
            graph.capture_begin(
                self._pool, capture_error_mode="thread_local"
            )  # others pin and wait meanwhile
            try:
                # Torch then refuses to wait for the GPU. If CUDA refused, the capture could not be ended.
                torch.cuda.set_sync_debug_mode("error")
                outputs = work()
            finally:
                torch.cuda.set_sync_debug_mode(usual_mode)
                graph.capture_end()
        return graph.replay, outputs
