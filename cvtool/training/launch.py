"""This process's place among those that torchrun started. It is known without importing torch."""

import os
from dataclasses import dataclass, replace
from typing import Self

from cvtool.backends.hardware import Hardware
from cvtool.errors import UsageError

_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    count: int = 1
    local_rank: int = 0
    local_count: int = 1
    """Of the ranks on this machine."""

    @staticmethod
    def is_by_torchrun() -> bool:
        return all(os.environ.get(name, "").isdecimal() for name in _VARIABLES)

    @classmethod
    def current(cls) -> Self:
        return cls(*(int(os.environ[name]) for name in _VARIABLES)) if cls.is_by_torchrun() else cls()

    def share_of(self, hardware: Hardware, threads: int | None) -> Hardware:
        """A GPU of its own and, unless `threads` were asked for, its share of the machine's cores."""
        device = hardware.device
        if self.local_count > 1 and device not in ("cpu", "cuda"):
            raise UsageError(
                f"{self.local_count} ranks cannot share --device {device}; with --device cuda each takes "
                "a GPU of its own, from those in CUDA_VISIBLE_DEVICES"
            )
        if self.count > 1 and device == "cuda":
            device = f"cuda:{self.local_rank}"
        return replace(
            hardware, device=device, threads=threads or max(1, hardware.threads // self.local_count)
        )
