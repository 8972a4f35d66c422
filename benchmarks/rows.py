"""A table of commands, each timed beside its peer or, where there is none, its floor."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import ROOT, ROUNDS, Command, Cost, measure, scratch

_TIMES_PEER, _OVER_FLOOR = 2, 1.2


@dataclass(frozen=True)
class Peer:
    """The tool that a user would otherwise run."""

    name: str
    command: Command

    def verdict(self, ours: float, theirs: float) -> tuple[str, bool]:
        return f"{theirs / ours:.1f}× as fast", theirs / ours >= _TIMES_PEER


@dataclass(frozen=True)
class Floor:
    """The part of the job that nothing can leave out, on all cores."""

    name: str
    command: Command

    def verdict(self, ours: float, theirs: float) -> tuple[str, bool]:
        return f"{ours / theirs - 1:+.0%} on the floor", ours / theirs <= _OVER_FLOOR


@dataclass(frozen=True)
class Row:
    job: str
    input: str
    command: Command
    beside: Peer | Floor


def generated(name: str, write: Callable[[Path], object]) -> Path:
    """A folder of inputs, which `write` fills on first use. Delete build/inputs to have them made again."""
    folder = ROOT / "build" / "inputs" / name
    if not folder.exists():
        partial = folder.with_name(f"{name}.part")
        _empty(partial)
        write(partial)
        partial.rename(folder)
    return folder


def print_table(rows: Callable[[Path], Iterable[Row]]) -> None:
    """`rows` gets a folder for outputs, which is empty at the start of each command.

    Arguments are regular expressions, which choose among the rows by "job, input".
    """
    print("| job | input | seconds | MB | beside | seconds | result |\n" + "|---" * 7 + "|", flush=True)
    with scratch() as folder:
        for row in rows(folder / "out"):
            if any(re.search(wanted, f"{row.job}, {row.input}") for wanted in sys.argv[1:] or [""]):
                print(_line(row, *_best_costs(row, folder / "out")), flush=True)


def _best_costs(row: Row, out: Path) -> tuple[Cost, Cost]:
    costs = []
    for command in [row.command, row.beside.command] * ROUNDS:
        _empty(out)
        costs.append(measure(command))
    return min(costs[::2]), min(costs[1::2])


def _line(row: Row, ours: Cost, theirs: Cost) -> str:
    result, is_met = row.beside.verdict(ours.seconds, theirs.seconds)
    cells = [row.job, row.input, f"{ours.seconds:.2f}", f"{ours.megabytes:,.0f}", row.beside.name]
    return f"| {' | '.join(cells)} | {theirs.seconds:.2f} | {result}{'' if is_met else ', **missed**'} |"


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
