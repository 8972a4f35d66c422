import random
import time
from pathlib import PurePath

import pytest

from cvtool.batch.pipeline import run_in_order
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.source import Source
from cvtool.records import Record


def job(name, frames, read=None):
    def results():
        for frame in frames:
            if read is not None:
                read.append(frame)
            yield Result(Record(path=name, frame=frame))

    return Source(name, PurePath(name)), results()


@pytest.mark.parametrize("workers", [1, 5])
def test_results_keep_their_order_and_a_failure_ends_only_its_input(workers):
    delays = random.Random(0)

    def work(result):
        time.sleep(delays.random() / 500)
        if (result.record.path, result.record.frame) == ("b", 2):
            raise InputError("bad")

    jobs = [job("a", range(20)), job("none", []), job("b", range(20)), job("c", range(3))]
    done = [
        [r.record.error or r.record.frame for r in results]
        for _, results in run_in_order(jobs, work, workers)
    ]
    assert done == [list(range(20)), [], [0, 1, "bad"], [0, 1, 2]]


def test_reading_stays_close_to_writing_and_stops_when_an_input_is_dropped():
    read = []
    jobs = run_in_order([job("endless", range(10**9), read), job("next", [7])], lambda result: None, 2)
    next(next(jobs)[1])
    time.sleep(0.1)
    assert [result.record.frame for result in next(jobs)[1]] == [7]
    assert len(read) < 10


def test_a_fault_of_ours_is_not_taken_for_a_bad_input():
    with pytest.raises(ZeroDivisionError):
        [list(results) for _, results in run_in_order([job("a", [0])], lambda result: 1 / 0, 2)]
