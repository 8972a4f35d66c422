"""Places for a `FieldEstimator` to run: this process, or a helper process that runs this module.

Estimating a field takes hundreds of short NumPy calls, so threads that did it side by side would spend
their time waiting for the interpreter's lock. One thread does it here; each further one gets a helper.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cvtool.allocator import keep_freed_memory
from cvtool.errors import CvtoolError
from cvtool.motion.field import Field, FieldEstimator
from cvtool.motion.luma import Luma
from cvtool.motion.vectors import Vectors

Estimate = Callable[[Luma, Vectors], Field]
Host = Callable[[FieldEstimator], Estimate]
"""Takes over a fresh estimator, in place of the one it had."""


def here(estimator: FieldEstimator) -> Estimate:
    return estimator.estimate


class Hosts:
    """Lends each host to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[Host] = [here]

    @contextmanager
    def borrow(self) -> Iterator[Host]:
        try:
            host = self._idle.pop()
        except IndexError:
            host = _Helper()
        yield host
        self._idle.append(host)


class _Helper:
    """The process starts when it is first needed, and ends when its input is closed."""

    _process: subprocess.Popen[bytes] | None = None

    def __call__(self, estimator: FieldEstimator) -> Estimate:
        self._ask(estimator)
        return lambda picture, vectors: self._ask((picture, vectors))

    def __del__(self) -> None:
        if self._process:
            self._process.communicate()

    def _ask(self, message: object) -> Any:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the main process to handle
        )
        assert process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise CvtoolError(f"a helper process ended with status {process.wait()}") from error


def _serve() -> None:
    keep_freed_memory()
    answers = open(sys.stdout.fileno(), "wb")  # buffered, whatever PYTHONUNBUFFERED says
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # the main process has gone
        while True:
            message, answer = pickle.load(sys.stdin.buffer), None
            if isinstance(message, FieldEstimator):
                estimator = message
            else:
                answer = estimator.estimate(*message)
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)  # without trying again to flush to a closed pipe


if __name__ == "__main__":
    _serve()
