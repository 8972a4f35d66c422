"""Training batches. Each follows from the seed and its step alone, which makes resuming exact."""

import math
import signal
import sys
from collections.abc import Iterator
from itertools import count
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from cvtool.errors import CvtoolError
from cvtool.training.data import Tensors
from cvtool.training.task import Probe, Task


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Batches:
    def __init__(self, task: Task, probe: Probe, batch_size: int, seed: int) -> None:
        self._task, self._probe, self._seed = task, probe, seed
        self.batch_size = batch_size
        self.per_epoch = math.ceil(len(task.epoch) / batch_size)
        self._order: tuple[int, list[int]] = (-1, [])

    def __getitem__(self, step: int) -> Tensors:
        epoch, position = divmod(step, self.per_epoch)
        if self._order[0] != epoch:
            self._order = (
                epoch,
                np.random.default_rng([self._seed, epoch]).permutation(self._task.epoch).tolist(),
            )
        order, first = self._order[1], position * self.batch_size
        torch.default_generator.manual_seed(derived_seed(self._seed, step, 0))
        # An epoch's last batch is filled from its start: batch norm needs full batches.
        images = [order[index % len(order)] for index in range(first, first + self.batch_size)]
        return self._task.batch(images, self._probe)

    def starting_at(self, step: int, workers: int, pinned: bool) -> Iterator[Tensors]:
        loader = DataLoader(
            cast(Dataset[int], range(sys.maxsize)),
            batch_size=None,
            sampler=count(step),
            collate_fn=cast(Any, self._batch_or_error),
            num_workers=workers,
            # Workers inherit the decoded images and their rank. macOS and Python 3.14 would not fork.
            multiprocessing_context="fork" if workers else None,
            pin_memory=pinned,
            worker_init_fn=_ignore_sigterm,
        )
        for batch in loader:
            if isinstance(batch, CvtoolError):
                raise batch
            yield batch

    def _batch_or_error(self, step: int) -> Tensors | CvtoolError:
        """Raised in a worker, an error would arrive with its traceback in its message."""
        try:
            return self[step]
        except CvtoolError as error:
            return error


def _ignore_sigterm(worker: int) -> None:
    """systemd and Slurm signal every process of a job. Workers must outlast the save, and end with us."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
