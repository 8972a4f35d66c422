"""Times whole commands side by side, and holds the results against their targets."""

import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
CVTOOL = [sys.executable, "-m", "cvtool"]
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))

Command = Sequence[object]

os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def data(name: str | Path) -> Path:
    if "CVTOOL_TEST_DATA" not in os.environ:
        sys.exit("set CVTOOL_TEST_DATA to the folder of data sets; see docs/benchmarks.md")
    return Path(os.environ["CVTOOL_TEST_DATA"], name).resolve()


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(command: Command, stdout: Path | None = None) -> Cost:
    """From process start to exit, with the peak memory of its largest process."""
    with open(stdout or os.devnull, "wb") as output, tempfile.NamedTemporaryFile() as report:
        # A child's peak memory starts at its parent's, so a small process does the launching.
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, report.name]
        done = subprocess.run([*launcher, *map(str, command)], stdout=output, stderr=subprocess.PIPE)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr.decode()}")
        return Cost(*map(float, report.read().split()))


_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=report)
sys.exit(status != 0)
"""


def side_by_side(
    commands: Mapping[str, Command],
    before_each: Callable[[], object] = lambda: None,
    stdout_folder: Path | None = None,
) -> dict[str, Cost]:
    """Alternates the commands and keeps the best round of each."""
    rounds: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            before_each()
            rounds[name].append(measure(command, stdout_folder / name if stdout_folder else None))
    best = {name: min(costs) for name, costs in rounds.items()}
    for name, cost in best.items():
        print(f"  {name}: {cost}", flush=True)
    return best


def peer_environment(name: str, *requirements: str) -> Path:
    """The bin folder of a virtual environment that holds another tool, made on first use."""
    folder = ROOT / "build" / "peers" / name
    if not (folder / "installed").exists():
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        (folder / "installed").touch()
    return folder / "bin"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def has_bf16() -> bool:
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def run_parts(*parts: Callable[[], None]) -> None:
    """Runs the parts named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def at_least(what: str, value: float, target: float) -> None:
    print(
        f"{'met   ' if value >= target else 'MISSED'} {what}: {value:.4g} (at least {target:g})", flush=True
    )


def at_most(what: str, value: float, target: float) -> None:
    print(f"{'met   ' if value <= target else 'MISSED'} {what}: {value:.4g} (at most {target:g})", flush=True)
