"""Joins calls from many threads into batches, and runs those on one thread."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cvtool.errors import CvtoolError

Call = TypeVar("Call")
Answer = TypeVar("Answer")

# Only torch's own CUDA allocator has an exception for it. cuDNN passes over engines that it has no room for.
_SIGNS_OF_NO_MEMORY = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "unable to find an engine")


@dataclass(eq=False)
class _Waiting:
    run: Callable[[list[Any], int], Sequence[Any]]
    kind: Hashable
    call: Any
    answer: Future[Any] = field(default_factory=Future)


class Batcher:
    """The call that has waited longest goes next, with others of its kind. None waits for company.

    One thread runs them all because torch keeps what cuDNN has worked out for a shape thread by thread.
    """

    def __init__(self, free_memory: Callable[[], bool] = lambda: False) -> None:
        """`free_memory` gives up what can be spared, and says whether there was any."""
        self._free_memory = free_memory
        self._waiting: list[_Waiting] = []
        self._sizes: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "network")

    def __call__(
        self, run: Callable[[list[Call], int], Sequence[Answer]], kind: Hashable, call: Call, size: int
    ) -> Answer:
        """`run` gets calls of one `kind` and the batch size, which is `size` until memory runs out."""
        waiting = _Waiting(run, (run, kind), call)
        with self._lock:
            self._sizes.setdefault(waiting.kind, size)
            self._waiting.append(waiting)
        self._thread.submit(self._serve)
        answer: Answer = waiting.answer.result()
        return answer

    def _serve(self) -> None:
        with self._lock:
            if not self._waiting:  # an earlier batch took this turn's call along
                return
            kind = self._waiting[0].kind
            batch = [each for each in self._waiting if each.kind == kind][: self._sizes[kind]]
            self._waiting = [each for each in self._waiting if each not in batch]
        try:
            while batch:
                batch = batch[self._answer_some(batch) :]
        except BaseException as error:
            for each in batch:
                each.answer.set_exception(error)

    def _answer_some(self, batch: list[_Waiting]) -> int:
        """Returns how many were answered: none, if it had to make room first."""
        run, kind = batch[0].run, batch[0].kind
        size = self._sizes[kind]
        try:
            answers = list(zip(batch[:size], run([each.call for each in batch[:size]], size), strict=True))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        else:
            for each, answer in answers:
                each.answer.set_result(answer)
            return len(answers)
        # Only now has the exception let go of the failed batch's tensors.
        if not self._free_memory():
            if size == 1:
                raise CvtoolError(
                    "out of memory with one picture at a time; try a smaller --size, or another --device"
                )
            self._sizes[kind] = size // 2
        return 0


def is_out_of_memory(error: RuntimeError) -> bool:
    return any(sign in str(error) for sign in _SIGNS_OF_NO_MEMORY)
