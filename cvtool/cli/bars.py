"""The progress bars, drawn with rich on standard error."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, Self

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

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
    """How far a run is, and the time left. Results printed to the same terminal appear above it."""

    def __init__(self) -> None:
        detail = TextColumn("{task.fields[detail]}", markup=False)
        self._progress = _progress(BarColumn(), detail, TimeRemainingColumn())
        self._task = self._progress.add_task("", total=None, detail="")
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

    def show(self, description: str, done: float, total: float | None, detail: str) -> None:
        self._progress.update(self._task, description=description, completed=done, total=total, detail=detail)


class _AboveTheBar(io.BytesIO):
    def write(self, data: Any, /) -> int:
        text = bytes(data).decode(errors="replace").removesuffix("\n")
        _console.print(Text.from_ansi(text), soft_wrap=True)
        return len(data)

    def isatty(self) -> bool:
        return True
