"""The `cvtool` command, and the edge of the program, where every failure becomes an exit status."""

import logging
import os
import signal
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import NoReturn

import click

from cvtool import __version__
from cvtool.cli.classify import classify
from cvtool.cli.completion import completion
from cvtool.cli.convert import convert
from cvtool.cli.detect import detect
from cvtool.cli.embed import embed
from cvtool.cli.evaluate import evaluate
from cvtool.cli.finetune import finetune
from cvtool.cli.instances import instances
from cvtool.cli.messages import WarningHandler, complain
from cvtool.cli.mgm_pretrain import mgm_pretrain
from cvtool.cli.models import models
from cvtool.cli.mvextract import mvextract
from cvtool.cli.options import OWN_PROCESS
from cvtool.cli.redact import redact
from cvtool.cli.segment import segment
from cvtool.cores import available_cores
from cvtool.errors import CvtoolError, Stopped, UsageError, heeded_signals, reason


@click.group(
    commands=[
        detect,
        instances,
        segment,
        classify,
        embed,
        redact,
        mvextract,
        finetune,
        mgm_pretrain,
        evaluate,
        convert,
        models,
        completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="cvtool", message="%(prog)s %(version)s")
def cvtool() -> None:
    """Computer vision for files and pipes.

    \b
    Examples:
      cvtool detect photo.jpg
      cvtool detect ~/Pictures --classes dog --to paths
      cvtool detect street.mp4 --fps 2 -o boxes.mp4

    Exit status: 0 done; 1 could not run; 2 usage; 3 finished, but some inputs failed.
    """


def main() -> NoReturn:
    stopper = _Stopper()
    for number in heeded_signals():
        signal.signal(number, stopper)
    # Or NumPy and torch would start a thread for each of the host's cores, whatever the quota.
    os.environ.setdefault("OMP_NUM_THREADS", str(available_cores()))
    logging.getLogger("cvtool").addHandler(WarningHandler())
    status = _run()
    with suppress(OSError):
        sys.stderr.flush()
    # Threads may still be waiting on a pipe or a network, and unloading the libraries is slow.
    os._exit(status)


def _run() -> int:
    try:
        status = _invoke()
        sys.stdout.flush()
    except Stopped as stop:
        return stop.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except CvtoolError as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        complain(f"{error.filename}: {reason(error)}" if error.filename else reason(error))
        return 1
    return status


def _invoke() -> int:
    """Click's own `main` would turn a closed pipe into status 1."""
    if instruction := os.environ.get("_CVTOOL_COMPLETE"):
        from click.shell_completion import shell_complete

        return shell_complete(cvtool, {}, "cvtool", "_CVTOOL_COMPLETE", instruction)
    try:
        with cvtool.make_context("cvtool", sys.argv[1:], obj=OWN_PROCESS) as context:
            return int(cvtool.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code


class _Stopper:
    """Ctrl-C reaches a supervised run twice, and the echo must not break off its tidying up."""

    _deaf_until = 0.0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if time.monotonic() > self._deaf_until:
            self._deaf_until = time.monotonic() + 2
            raise Stopped(number)
