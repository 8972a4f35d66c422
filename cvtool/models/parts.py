"""Lets a loss that sees only some rows of a batch, on one rank or in one pass, act as if it saw all.

The parts' losses are averaged by their numbers of rows. That is right for a mean over rows. Any other sum
over rows goes through `total`, and random numbers come from `random`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Part:
    rows: range
    batch_size: int
    summed: Callable[[Tensor], Tensor]
    """Adds what the other parts have in the same place."""


_current: ContextVar[Part | None] = ContextVar("part", default=None)


@contextmanager
def working_on(part: Part) -> Iterator[None]:
    token = _current.set(part if len(part.rows) < part.batch_size else None)
    try:
        yield
    finally:
        _current.reset(token)


def total(own: Tensor) -> Tensor:
    """From a sum over these rows, the sum over the batch. Its gradient makes up for the averaging."""
    if (part := _current.get()) is None:
        return own
    whole = part.summed(own.detach())
    return whole + (own - own.detach()) * (part.batch_size / len(part.rows)) if own.requires_grad else whole


def mean_in_each_row(values: Tensor) -> Tensor:
    """From a number for each row. Taken before a batch is split into passes, it tells each its share."""
    whole, rows = total(torch.stack([values.sum(), torch.ones_like(values).sum()])).unbind()
    return (whole / rows).repeat(len(values))


def random(rows: Tensor, *shape: int, draw: Callable[..., Tensor] = torch.rand) -> Tensor:
    """(len(rows), *shape) numbers. The parts are seeded alike, so a row's do not depend on the split."""
    if (part := _current.get()) is None:
        return draw(len(rows), *shape, device=rows.device)
    return draw(part.batch_size, *shape, device=rows.device)[part.rows.start : part.rows.stop]
