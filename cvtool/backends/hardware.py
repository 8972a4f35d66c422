"""What a network runs on, settled without importing torch."""

import ctypes
import os
from dataclasses import dataclass
from importlib import metadata, util
from typing import Self

from cvtool.cores import available_cores

GPU_BATCH = 8
# Beside the one that decodes, several wait for a GPU, so that there are some of one shape to join.
_WORKERS_PER_CORE, _MOST_WORKERS = 4, 96


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    threads: int
    batch_size: int | None = None
    """How many pictures are in a network at once: a batch in torch, parallel streams in OpenVINO."""
    one_picture: bool = False
    """Whether that is the whole job, so that no preparation can pay off."""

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
        if one_picture and device == "cpu":  # on a GPU, another batch size would round differently
            batch_size = 1
        return cls(device, precision, threads or available_cores(), batch_size, one_picture)

    @property
    def uses_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def uses_openvino(self) -> bool:
        wanted = self.device == "cpu" and os.environ.get("CVTOOL_BACKEND") != "torch"
        return wanted and util.find_spec("openvino") is not None

    @property
    def workers(self) -> int:
        """Threads that prepare pictures and wait on the network: enough to have the next one ready."""
        if self.device == "cpu":
            return (self.batch_size or self.threads) + 1
        return max(2 * (self.batch_size or GPU_BATCH), min(_MOST_WORKERS, _WORKERS_PER_CORE * self.threads))


ONNX_GRAPH = Hardware("onnx", "fp32", threads=1)
"""Networks loaded for this are not run: a call writes them into the graph that is being exported."""


def _has_cuda() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0 or "+cpu" in metadata.version("torch"):
        return False
    import torch  # there is a GPU, so this run will almost surely need torch anyway

    return torch.cuda.is_available()
