"""What a training run shows: its choices, a live bar on a terminal, and a JSON line per epoch."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

import msgspec

from cvtool.cli.messages import complain
from cvtool.cli.options import Options
from cvtool.cli.progress import watch_slow_steps

if TYPE_CHECKING:
    from cvtool.cli.bars import RunBar


class TrainingProgress(ExitStack):
    def __init__(self, options: Options, is_silent: bool = False) -> None:
        """All ranks but the first are silent, on standard output too."""
        super().__init__()
        if not is_silent:
            watch_slow_steps(options)
        self._quiet, self._is_silent = options.quiet or is_silent, is_silent
        self._bar: RunBar | None = None

    def note(self, message: str) -> None:
        if not self._quiet:
            complain(message)

    def step_done(self, epoch: int, progress: float, loss: float) -> None:
        if self._bar is None and not self._quiet and sys.stderr.isatty():
            from cvtool.cli import bars

            self._bar = self.enter_context(bars.RunBar())
        if self._bar:
            self._bar.show(f"epoch {epoch}", progress, 1, f"loss {loss:.3f}")

    def epoch_done(self, line: Mapping[str, object]) -> None:
        if not self._is_silent:
            sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
            sys.stdout.buffer.flush()
