"""Failures that a user can act on. Each reaches them as one line, never as a traceback."""

import difflib
import re
import signal
from collections.abc import Collection

STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOST_SUGGESTIONS = 5


class CvtoolError(Exception):
    """The run cannot go on (exit status 1)."""


class UsageError(CvtoolError):
    """The command line asks for something impossible (exit status 2)."""


class InputError(CvtoolError):
    """One input is bad. It gets an error record and the run goes on (exit status 3)."""


class Stopped(BaseException):
    """A signal, raised as an exception so that partial files are removed on the way out."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def heeded_signals() -> list[signal.Signals]:
    """Those that stop a run, but for any that it was started to ignore, as by nohup."""
    return [number for number in STOPPING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def reason(error: BaseException) -> str:
    """A library's error on one line, without the error number and file name that OSError adds."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())


def suggestion(word: str, known: Collection[str]) -> str:
    """A "did you mean" remark with the known names that hold `word`, or else are near it; or nothing."""
    near = [name for name in known if word and word in re.split("[ -]", name)]
    near = near[:_MOST_SUGGESTIONS] or difflib.get_close_matches(word, known, cutoff=0.6)
    return f" (did you mean {' or '.join(near)}?)" if near else ""
