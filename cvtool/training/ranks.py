"""What the ranks of a data-parallel run say to each other. For a single process, all of it is trivial.

Tensors on a GPU travel by NCCL, and all else by gloo, so that agreeing never waits for a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, distributed

from cvtool.errors import CvtoolError, reason
from cvtool.training.launch import Launch

T = TypeVar("T")

# The others wait while the first rank checks the data. A rank that dies is noticed at once all the same.
_PATIENCE = timedelta(hours=12)


@contextmanager
def joined(launch: Launch, device: torch.device) -> Iterator[None]:
    if launch.count == 1:
        yield
        return
    with _talking():
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, rank=launch.rank, world_size=launch.count, timeout=_PATIENCE)
    yield
    # Not after a failure, when the others may never come.
    wait_for_all()
    distributed.destroy_process_group()


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def piece(rows: range, index: int, pieces: int) -> range:
    return rows[index * len(rows) // pieces : (index + 1) * len(rows) // pieces]


def own_rows(size: int) -> range:
    return piece(range(size), rank(), count())


def own(examples: Sequence[T]) -> Iterator[T]:
    """This rank's share of a batch. Seeds torch's generator for each example and for what follows the last,
    so that nothing drawn from it depends on the number of ranks."""
    seed = int(torch.randint(2**31, ()))
    for row in own_rows(len(examples)):
        torch.default_generator.manual_seed(seed + 1 + row)
        yield examples[row]
    torch.default_generator.manual_seed(seed)


def tell(message: object) -> None:
    """On the first rank, while the others call `told`."""
    if count() > 1:
        with _talking():
            distributed.broadcast_object_list([message])


def told() -> Any:
    box = [None]
    with _talking():
        distributed.broadcast_object_list(box)
    return box[0]


def from_first(make: Callable[[], T]) -> T:
    """Only the first rank makes it, and the others get copies."""
    if rank():
        return cast(T, told())
    tell(made := make())
    return made


def gathered(own: list[T]) -> list[T]:
    """On the first rank, the lists of all, joined. On the others, nothing."""
    lists: list[Any] = [own] * count()
    if count() > 1:
        with _talking():
            distributed.gather_object(own, None if rank() else lists, dst=0)
    return [] if rank() else [each for some in lists for each in some]


def highest(*numbers: float) -> Sequence[float]:
    if count() == 1:
        return numbers
    tensor = torch.tensor(numbers, dtype=torch.float64)
    with _talking():
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
    return tensor.tolist()


def wait_for_all() -> None:
    highest(0)


def summed(tensor: Tensor) -> Tensor:
    return _add_up(tensor.clone(memory_format=torch.contiguous_format)) if count() > 1 else tensor


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """In one message. A parameter that no rank has a gradient for keeps none, as in a single process."""
    if count() == 1:
        return
    gradients = []
    is_used = highest(*(parameter.grad is not None for parameter in parameters))
    for parameter in (each for each, used in zip(parameters, is_used, strict=True) if used):
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        # In the order of memory, which is the parameter's own on every rank.
        gradients.append(parameter.grad.as_strided([parameter.numel()], [1]))
    sums = _add_up(torch.cat(gradients)).split([len(each) for each in gradients])
    torch._foreach_copy_(gradients, sums)


def _add_up(tensor: Tensor) -> Tensor:
    with _talking():
        distributed.all_reduce(tensor)
    return tensor


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise CvtoolError(f"lost touch with another rank ({reason(error)[:200]})") from error
