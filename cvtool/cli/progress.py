"""Progress and the closing summary. They show on a terminal only; failures always show."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Self

from cvtool import status
from cvtool.cli.messages import complain
from cvtool.cli.options import Options
from cvtool.errors import CvtoolError
from cvtool.media.source import Source

if TYPE_CHECKING:
    from cvtool.cli.bars import RunBar


def watch_slow_steps(options: Options) -> None:
    """From now on, tells of downloads and compilation if anybody is there to read it."""
    if not options.quiet and sys.stderr.isatty():
        from cvtool.cli.bars import step_bar

        status.watcher = step_bar
    elif options.verbose:
        status.watcher = _logged_step


@contextmanager
def _logged_step(description: str) -> Iterator[status.ReportBytes]:
    complain(description)
    yield lambda done, total: None


class Tally(ExitStack):
    """Counts what a run does, and draws its progress bar inside a `with` block."""

    def __init__(
        self, options: Options, expected: Iterable[Source] | None, noun: str | None = "result"
    ) -> None:
        """`expected` lists the inputs, if that can be done ahead. `noun` is what the run finds."""
        super().__init__()
        self._noun, self._expected = noun, expected
        self._inputs = self._frames = self._findings = 0
        self._failed = self._taken_over = 0
        self._current_failed = False
        self._total: int | None = None
        self._start = time.monotonic()
        self._is_watched = not options.quiet and sys.stderr.isatty()
        self._summarise = self._is_watched or options.verbose
        self._bar: RunBar | None = None

    def __enter__(self) -> Self:
        self._start = time.monotonic()
        if self._is_watched:
            from cvtool.cli import bars

            self._bar = self.enter_context(bars.RunBar())
            if self._expected is not None:
                threading.Thread(target=self._count, args=(self._expected,), daemon=True).start()
        return self

    def take_over(self, inputs: int, failed: int) -> None:
        """Inputs that were done before this process began."""
        self._taken_over, self._failed = inputs, failed

    def frame_done(self, progress: float, findings: int = 0) -> None:
        self._frames += 1
        self._findings += findings
        self._show(progress)

    def input_failed(self, source: Source, why: str) -> None:
        self._current_failed = True
        complain(f"{source.path}: {why}")

    def input_done(self) -> None:
        self._inputs += 1
        self._failed += self._current_failed
        self._current_failed = False
        self._show(0)

    def conclude(self) -> int:
        """Prints the summary and returns the exit status."""
        if self._summarise:
            parts = [_counted(self._inputs, "input")]
            if self._frames > self._inputs:
                parts.append(_counted(self._frames, "frame"))
            if self._noun:
                parts.append(_counted(self._findings, self._noun))
            if self._taken_over:
                parts.append(f"{self._taken_over:,} done before")
            if self._failed:
                parts.append(f"{self._failed:,} failed")
            complain(f"{', '.join(parts)} in {time.monotonic() - self._start:.1f} s")
            if not self._inputs and not self._taken_over:
                complain("found nothing to read; check the folder, --only and --exclude, or name the files")
        return 3 if self._failed else 0

    def _count(self, expected: Iterable[Source]) -> None:
        with suppress(CvtoolError):  # the run itself will meet the same error, and report it
            self._total = sum(1 for _ in expected)

    def _show(self, progress: float) -> None:
        if self._bar:
            done = f"{self._inputs:,}" if self._total is None else f"{self._inputs:,}/{self._total:,}"
            rate = self._frames / (time.monotonic() - self._start)
            self._bar.show(done, self._inputs + progress, self._total, f"{rate:.1f} pictures/s")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
