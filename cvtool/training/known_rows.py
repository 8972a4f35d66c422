"""A refitted model keeps the rows that it has learnt: of classes with the same names, and of queries."""

import torch
from torch import Tensor

from cvtool.wording import plain_name

_QUERY_JITTER = 0.3


def keep_known_rows(new: Tensor, new_names: list[str], old: Tensor, old_names: list[str]) -> int:
    """Copies rows from `old` into `new`, and returns how many."""
    if not old_names or old.numel() * len(new_names) != new.numel() * len(old_names):
        return 0  # the old head read other features
    row_of = {plain_name(name): row for row, name in enumerate(old_names)}
    known = [
        (row, row_of[plain_name(name)]) for row, name in enumerate(new_names) if plain_name(name) in row_of
    ]
    for row, old_row in known:
        new.view(len(new_names), -1)[row] = old.reshape(len(old_names), -1)[old_row]
    return len(known)


def with_queries(learnt: Tensor, count: int) -> Tensor:
    """Further ones are shaken copies of the learnt ones."""
    if count == len(learnt):
        return learnt
    more = learnt[torch.arange(count - len(learnt)) % len(learnt)]
    return torch.cat([learnt, more + _QUERY_JITTER * learnt.std() * torch.randn_like(more)])
