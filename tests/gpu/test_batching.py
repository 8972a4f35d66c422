import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from cvtool.backends.batching import Batcher
from cvtool.errors import CvtoolError


def answers_to(words, run, size, **options):
    """The words arrive in order while the device is busy. Those of one length are of one kind."""
    batcher, is_busy, all_wait = Batcher(**options), threading.Event(), threading.Event()

    def keep_busy(calls, size):
        is_busy.set()
        return [all_wait.wait(10)]

    with ThreadPoolExecutor(len(words) + 1) as callers:
        callers.submit(batcher, keep_busy, None, None, 1)
        is_busy.wait(10)
        answers = []
        for word in words:
            answers.append(callers.submit(batcher, run, len(word), word, size))
            while len(batcher._waiting) < len(answers):
                time.sleep(0.001)
        all_wait.set()
    return [answer.exception() or answer.result() for answer in answers]


class Shouting:
    def __init__(self, room=100):
        self.room, self.batches = room, []

    def __call__(self, words, size):
        if size > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        self.batches.append(words)
        return [word.upper() for word in words]


def test_the_oldest_call_goes_first_and_takes_its_kind_along():
    run, words = Shouting(), ["a", "bb", "c", "d", "ee", "f", "ggg"]
    assert answers_to(words, run, 3) == [word.upper() for word in words]
    assert run.batches == [["a", "c", "d"], ["bb", "ee"], ["f"], ["ggg"]]


def test_running_out_of_memory_halves_the_batch_for_good():
    run = Shouting(room=3)
    assert answers_to("abcdefg", run, 4) == list("ABCDEFG")
    assert run.batches == [["a", "b"], ["c", "d"], ["e", "f"], ["g"]]


def test_memory_is_freed_before_the_batch_shrinks():
    run = Shouting(room=1)

    def free_memory():
        run.room = 4
        return True

    assert answers_to("abc", run, 4, free_memory=free_memory) == list("ABC")
    assert run.batches == [["a", "b", "c"]]


def test_no_room_for_one_picture_is_a_plain_error():
    for error in answers_to("abc", Shouting(room=0), 4):
        assert isinstance(error, CvtoolError)
        assert "smaller --size" in str(error)


@pytest.mark.parametrize("failure", [RuntimeError("illegal memory access"), KeyError(), SystemExit()])
def test_a_failure_reaches_every_caller_of_its_batch_and_no_other(failure):
    def run(words, size):
        if "a" in words:
            raise failure
        return words

    assert answers_to(["a", "bb", "c", "d"], run, 2) == [failure, "bb", failure, "d"]
