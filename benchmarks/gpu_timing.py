"""What the GPU benchmarks share. With --toy they run on the CPU at a tiny size, to show that they execute."""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch

from benchmarks.harness import at_least

TOY = "--toy" in sys.argv
DEVICE = torch.device("cpu" if TOY else "cuda")
_ROUNDS, _CALLS = (1, 1) if TOY else (7, 10)

if TOY:
    sys.argv.remove("--toy")
elif not torch.cuda.is_available():
    sys.exit("torch finds no GPU; --toy runs the benchmark's code on the CPU")
os.environ["HF_HUB_OFFLINE"] = "1"


def median_seconds(call: Callable[[], object]) -> float:
    """Of one call among several in a row, launches included, after as many to warm up."""

    def one_round() -> float:
        start = time.perf_counter()
        for _ in range(_CALLS):
            call()
        torch.get_device_module(DEVICE).synchronize()
        return (time.perf_counter() - start) / _CALLS

    one_round()
    return statistics.median(one_round() for _ in range(_ROUNDS))


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object], least_ratio: float) -> None:
    our_seconds, their_seconds = median_seconds(ours), median_seconds(theirs)
    what = f"{name}, {1000 * our_seconds:.3f} ms against {1000 * their_seconds:.3f} ms"
    at_least(what, their_seconds / our_seconds, least_ratio)
