"""What a network runs on, settled without importing torch."""

import ctypes
import os
from dataclasses import dataclass
from importlib import metadata, util
from typing import Self

GPU_BATCH = 8


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    threads: int
    batch_size: int | None = None
    """How many pictures are in a network at once: a batch in torch, parallel streams in OpenVINO."""

    @classmethod
    def choose(
        cls,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
        one_picture: bool = False,
    ) -> Self:
        if device == "auto":
            device = "cuda" if _has_cuda() else "cpu"
        return cls(device, precision, threads or available_cores(), 1 if one_picture else batch_size)

    @property
    def uses_openvino(self) -> bool:
        wanted = self.device == "cpu" and os.environ.get("CVTOOL_BACKEND") != "torch"
        return wanted and util.find_spec("openvino") is not None

    @property
    def workers(self) -> int:
        """Threads that prepare pictures and wait on the network: enough to have the next one ready."""
        return (
            (self.batch_size or self.threads) + 1
            if self.device == "cpu"
            else 2 * (self.batch_size or GPU_BATCH)
        )


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _has_cuda() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0 or "+cpu" in metadata.version("torch"):
        return False
    import torch  # there is a GPU, so this run will almost surely need torch anyway

    return torch.cuda.is_available()
