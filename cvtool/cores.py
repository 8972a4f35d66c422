"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def available_cores() -> int:
    """A container sees all of its host's cores, but threads beyond its quota only get throttled."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *map(math.ceil, cpu_quotas(Path("/")))])


def cpu_quotas(root: Path) -> Iterator[float]:
    """In cores: those of this process's control group and of the groups above it, in cgroup v1 or v2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            below = Path(group.lstrip("/"))
            for level in (below, *below.parents):
                folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
                with suppress(OSError, ValueError):  # a level may be hidden, or say "max"
                    quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                    if quota > 0:
                        yield quota / period
