"""Runs a command's work in a child process, and starts another if a decoder takes that one down.

After a crash, the inputs that were under way are tried one at a time. One that crashes alone gets an
error record. Decoding stays in the process that uses the pixels, so a healthy run pays nothing for this.
"""

import ctypes
import mmap
import os
import secrets
import select
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from cvtool.batch.pipeline import Job, MakeJobs
from cvtool.errors import STOPPING_SIGNALS, CvtoolError, heeded_signals
from cvtool.media import watchdog
from cvtool.media.source import Source

# A call that hangs while it holds the interpreter's lock silences the child's own watch too.
_LONGEST_SILENCE = 120


class _Board(ctypes.Structure):
    """In memory that both processes see."""

    _fields_ = [("taken", ctypes.c_int64), ("done", ctypes.c_int64), ("alone", ctypes.c_char * 8192)]


class Attempt:
    """What a process knows of those that crashed before it in the same run."""

    def __init__(self) -> None:
        self.run = secrets.token_hex(4)
        self.is_restart = False
        self._suspects = 0
        self._blamed: dict[str, str] = {}
        self._board = _Board.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Board)))

    def jobs(self, sources: Iterable[Source], make_jobs: MakeJobs) -> Generator[Job]:
        taken = map(self._take, sources)
        for suspect in islice(taken, self._suspects):
            self._board.alone = os.fsencode(suspect.path)[:8000]
            yield from self._counted(make_jobs([suspect]))
            self._board.alone = b""
        yield from self._counted(make_jobs(taken))

    def supervise(self, keeps_work: bool, can_restart: bool) -> None:
        """Returns in a child process only. This one exits with the status of its last child.

        `keeps_work` says whether a new child goes on where the last one stopped, or starts over.
        """
        while child := _Child.start():
            status = child.wait(lambda: self._board.taken > self._board.done)
            if status >= 0 and status != watchdog.HUNG:
                os._exit(status)  # the child has tidied up
            if -status in STOPPING_SIGNALS:
                os._exit(128 - status)
            self._after_crash(cause_of_death(status), keeps_work, can_restart and not child.was_told_to_stop)

    def _after_crash(self, cause: str, keeps_work: bool, can_restart: bool) -> None:
        board, alone = self._board, os.fsdecode(self._board.alone)
        if board.taken == board.done or alone in self._blamed or not can_restart:
            raise CvtoolError(f"the run {cause}")
        if alone:
            self._blamed[alone] = f"reading it {cause}"
        self._suspects = board.taken - keeps_work * board.done
        self.is_restart = True
        board.taken, board.done, board.alone = 0, 0, b""

    def _take(self, source: Source) -> Source:
        self._board.taken += 1
        problem = self._blamed.get(source.path)
        if self._board.taken <= self._suspects and source.is_pipe:
            problem = "the run crashed, and a pipe cannot be read again"
        return replace(source, problem=problem) if problem else source

    def _counted(self, jobs: Generator[Job]) -> Generator[Job]:
        with closing(jobs):
            for job in jobs:
                yield job
                self._board.done += 1


def cause_of_death(status: int) -> str:
    if status == watchdog.HUNG:
        return "hung in the decoder"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    return f"crashed ({signal.strsignal(-status)})"


class _Child:
    def __init__(self, pid: int, line: int) -> None:
        self._pid, self._line = pid, line
        self.was_told_to_stop = False

    @classmethod
    def start(cls) -> "_Child | None":
        """None in the child itself."""
        ours, theirs = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)  # until `wait` can pass them on
        if pid := os.fork():
            os.close(theirs)
            return cls(pid, ours)
        os.close(ours)
        threading.Thread(target=_keep_watch, args=(theirs,), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING_SIGNALS)
        return None

    def wait(self, is_busy: Callable[[], bool]) -> int:
        """Its exit status, or minus the signal that ended it."""
        handlers = {number: signal.signal(number, self._pass_on) for number in heeded_signals()}
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING_SIGNALS)
        silence = 0
        with open(self._line, "rb", 0) as line:
            while silence < _LONGEST_SILENCE:
                if not select.select([line], [], [], 1)[0]:
                    silence = silence + 1 if is_busy() else 0
                elif line.read(4096):
                    silence = 0
                else:
                    break
            else:
                os.kill(self._pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return watchdog.HUNG if silence == _LONGEST_SILENCE else status

    def _pass_on(self, number: int, frame: object) -> None:
        self.was_told_to_stop = True
        with suppress(ProcessLookupError):
            os.kill(self._pid, number)


def _keep_watch(line: int) -> None:
    """Gives the parent a sign of life each second. Ends this process with it, or when a decoder hangs."""
    os.set_blocking(line, False)
    hang_up = select.poll()
    hang_up.register(line, select.POLLHUP)
    while not hang_up.poll(1000) and not watchdog.tick():
        with suppress(OSError):
            os.write(line, b".")
    os._exit(watchdog.HUNG)
