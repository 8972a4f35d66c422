"""The progress bars, drawn with rich on standard error."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, Self

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from cvtool.errors import CvtoolError
from cvtool.formats.text import printable
from cvtool.status import ReportBytes

_console = Console(file=sys.stderr, highlight=False)


def _progress(*columns: Any) -> Progress:
    description = TextColumn("{task.description}", markup=False)
    return Progress(
        description, *columns, console=_console, transient=True, redirect_stdout=False, refresh_per_second=5
    )


@contextmanager
def step_bar(description: str) -> Iterator[ReportBytes]:
    with _progress(BarColumn(20), TextColumn("{task.fields[amount]}"), TimeElapsedColumn()) as progress:
        task = progress.add_task(printable(description), total=None, amount="")

        def report(done: int, total: int | None) -> None:
            amount = f"{decimal(done)} of {decimal(total)}" if total else decimal(done)
            progress.update(task, completed=done, total=total, amount=amount)

        yield report
        seconds = progress.tasks[0].elapsed or 0
    if seconds > 1:
        _console.print(Text(f"{printable(description)}: {seconds:.0f} s", "dim"))


class RunBar:
    """Inputs done, rate and time left. Results printed to the same terminal appear above it."""

    def __init__(self) -> None:
        rate = TextColumn("{task.fields[rate]:.1f} pictures/s")
        self._progress = _progress(BarColumn(), rate, TimeRemainingColumn())
        self._task = self._progress.add_task("", total=None, rate=0)
        self._total: int | None = None
        self._stdout = redirect_stdout(
            io.TextIOWrapper(_AboveTheBar()) if sys.stdout.isatty() else sys.stdout
        )

    def __enter__(self) -> Self:
        self._progress.start()
        self._stdout.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stdout.__exit__(*failure)
        self._progress.stop()

    def count(self, inputs: Iterable[object]) -> None:
        with suppress(CvtoolError):  # the run itself will meet the same error, and report it
            self._total = sum(1 for _ in inputs)

    def show(self, inputs_done: int, current: float, rate: float) -> None:
        done = f"{inputs_done:,}" if self._total is None else f"{inputs_done:,}/{self._total:,}"
        self._progress.update(
            self._task, description=done, completed=inputs_done + current, total=self._total, rate=rate
        )


class _AboveTheBar(io.BytesIO):
    def write(self, data: Any, /) -> int:
        text = bytes(data).decode(errors="replace").removesuffix("\n")
        _console.print(Text.from_ansi(text), soft_wrap=True)
        return len(data)

    def isatty(self) -> bool:
        return True
