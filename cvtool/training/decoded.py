"""Decoded training images, so that an epoch need not decode them again."""

import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import BinaryIO

import numpy as np
import torch

from cvtool.errors import CvtoolError, InputError
from cvtool.records import Record
from cvtool.training.data import Tensors
from cvtool.training.launch import Launch
from cvtool.wording import examples

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
CACHE_BYTES = min(8 << 30, _MEMORY // 4 // Launch.current().local_count)
# An image this large gives dozens of crops an epoch, too many to decode it for each.
_WORTH_SPILLING = 8 << 20


class Decoded:
    """`decode` of each record. All are decoded at the start, which checks them, and kept while the budget
    lasts. Past it, large ones go to a temporary file, and small ones are decoded again when needed."""

    def __init__(
        self,
        records: Sequence[Record],
        decode: Callable[[Record], Tensors],
        threads: int,
        budget: int = CACHE_BYTES,
    ) -> None:
        self._records = records
        self._decode = decode
        self._kept: dict[int, Tensors] = {}
        self._spilled: dict[int, list[Callable[[], np.ndarray]]] = {}
        self._room = budget
        self._keeping = threading.Lock()
        pool = ThreadPoolExecutor(threads)
        try:
            problems = [problem for problem in pool.map(self._check, range(len(records))) if problem]
        finally:
            pool.shutdown(cancel_futures=True)
        if problems:
            raise CvtoolError(f"cannot train until these are mended or removed: {examples(problems)}")

    def __getitem__(self, index: int) -> Tensors:
        if index in self._spilled:
            return tuple(torch.from_numpy(mapped()) for mapped in self._spilled[index])
        try:
            return self._kept.get(index) or self._decode(self._records[index])
        except InputError as error:
            raise CvtoolError(f"{self._records[index].path}: {error}") from error

    def _check(self, index: int) -> str | None:
        try:
            tensors = self[index]
        except CvtoolError as error:
            return str(error)
        size = sum(tensor.nbytes for tensor in tensors)
        with self._keeping:
            self._room -= size
            if self._room >= 0:
                self._kept[index] = tensors
            elif size >= _WORTH_SPILLING:
                with suppress(OSError):  # with a full disk, it is decoded again like a small one
                    self._spilled[index] = [self._spill(tensor.numpy()) for tensor in tensors]
        return None

    def _spill(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        offset = self._file.seek(0, os.SEEK_END)
        content = array.tobytes() + bytes(-array.nbytes % 8)
        if self._file.write(content) != len(content):
            self._file.truncate(offset)
            raise OSError("no room")
        return partial(np.memmap, self._file, array.dtype, "c", offset, array.shape)

    @cached_property
    def _file(self) -> BinaryIO:
        return tempfile.TemporaryFile(buffering=0)
