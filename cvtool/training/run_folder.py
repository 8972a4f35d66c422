"""A run folder on disk. Whenever the process dies, it holds a state that training can resume from."""

import fcntl
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec import Struct
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.metrics.scoring import Scores
from cvtool.model_spec import FORMAT_VERSION, SPEC_FILE, WEIGHTS_FILE, ModelSpec, decode_versioned
from cvtool.training.freezing import Freezing
from cvtool.training.schedule import MOST_LENGTHS
from cvtool.training.settings import Settings
from cvtool.training.task import Probe

STATE_FILE, HISTORY_FILE, REPORT_FILE = "state.safetensors", "history.jsonl", "report.html"
_FILES = (STATE_FILE, WEIGHTS_FILE, SPEC_FILE, HISTORY_FILE, REPORT_FILE)


class State(Struct, kw_only=True):
    """With the model's and the optimiser's tensors, all that the next step depends on."""

    format_version: int = FORMAT_VERSION
    settings: Settings
    spec: ModelSpec
    data_fingerprint: str
    probe: Probe
    freezing: Freezing
    step: int = 0
    progress: float = 0
    """Along the learning-rate schedule, from 0 to 1."""
    losses: list[float] = []
    """Of the steps of the unfinished epoch."""
    history: list[Scores] = []
    best: Scores | None = None
    best_step: int | None = None

    def continue_with(self, settings: Settings) -> None:
        """A run that is given more epochs or more time steps back along its schedule in proportion."""
        before, self.settings = self.settings, settings.continuing(self.settings)
        for old, new in [(before.epochs, self.settings.epochs), (before.max_time, self.settings.max_time)]:
            if old and new and new > old:
                self.progress *= old / new
        if self.settings.max_time and not (before.max_time or self.settings.epochs):
            self.progress /= MOST_LENGTHS


class RunFolder(ExitStack):
    """Locked against a second run for as long as the `with` block lasts."""

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        super().__init__()
        self.path = path
        if resume and overwrite:
            raise UsageError("give either --resume or --overwrite, not both")
        if path.exists() and not path.is_dir():
            raise CvtoolError(f"{path} is a file, but a run is a folder")
        self.is_resuming = resume and (path / STATE_FILE).exists()
        if any((path / name).exists() for name in _FILES) and not (self.is_resuming or overwrite):
            way_on = "--resume to continue it or " if (path / STATE_FILE).exists() else ""
            raise CvtoolError(f"{path} holds a run; add {way_on}--overwrite to replace it")

    def take(self) -> None:
        """Once the data has passed its checks: locks the folder and, unless resuming, clears it."""
        self.path.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        self.callback(os.close, handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CvtoolError(f"another run is writing to {self.path}") from None
        for file in [
            *self.path.glob(".cvtool-*.part"),
            *(self.path / name for name in _FILES if not self.is_resuming),
        ]:
            file.unlink(missing_ok=True)

    def read_state(self) -> tuple[State, dict[str, Tensor]]:
        try:
            with safe_open(self.path / STATE_FILE, "pt") as file:
                state = decode_versioned(file.metadata()["state"], State, self.path)
                return state, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise CvtoolError(f"cannot resume from {self.path / STATE_FILE}: {reason(error)}") from error

    def write_state(self, state: State, tensors: Mapping[str, Tensor]) -> None:
        self.write(STATE_FILE, save(_plain(tensors), {"state": msgspec.json.encode(state).decode()}))

    def write_results(self, state: State, best_weights: Mapping[str, Tensor] | None) -> None:
        """All of these can be made again from the state, which is therefore written first."""
        self.write(SPEC_FILE, msgspec.json.format(msgspec.json.encode(state.spec)) + b"\n")
        self.write(HISTORY_FILE, msgspec.json.Encoder().encode_lines(state.history))
        if best_weights is not None:
            self.write(WEIGHTS_FILE, save(_plain(best_weights)))

    def write(self, name: str, content: bytes) -> None:
        with atomic_file(self.path / name) as file:
            file.write(content)


def _plain(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
