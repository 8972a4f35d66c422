"""A run's state on disk. Whenever the process dies, training can resume from it."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cvtool.errors import CvtoolError, reason
from cvtool.metrics.scoring import Scores
from cvtool.model_spec import FORMAT_VERSION, SPEC_FILE, WEIGHTS_FILE, ModelSpec, decode_versioned
from cvtool.training.freezing import Freezing
from cvtool.training.run_folder import HISTORY_FILE, STATE_FILE, RunFolder
from cvtool.training.settings import Settings
from cvtool.training.task import Probe


class State(Struct, kw_only=True):
    """With the model's and the optimiser's tensors, all that the next step depends on."""

    format_version: int = FORMAT_VERSION
    settings: Settings
    spec: ModelSpec
    data_fingerprint: str
    checked_files: int | None = None
    """As in `Data`."""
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

    def step_back(self, before: Settings, most_lengths: int) -> None:
        """Along the schedule, in proportion, if the run has more epochs or more time than it had `before`."""
        for old, new in [(before.epochs, self.settings.epochs), (before.max_time, self.settings.max_time)]:
            if old and new and new > old:
                self.progress *= old / new
        if self.settings.max_time and not (before.max_time or self.settings.epochs):
            self.progress /= most_lengths


def read_state(folder: RunFolder) -> tuple[State, dict[str, Tensor]]:
    try:
        with safe_open(folder.path / STATE_FILE, "pt") as file:
            state = decode_versioned(file.metadata()["state"], State, folder.path)
            return state, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, msgspec.DecodeError) as error:
        raise CvtoolError(
            f"cannot resume from {folder.path / STATE_FILE}: {reason(error)}; "
            f"start a new run with -m {folder.path}"
        ) from error


def write_state(
    folder: RunFolder, state: State, tensors: Mapping[str, Tensor], best_weights: Mapping[str, Tensor] | None
) -> None:
    """The other files can be made again from the state, which is therefore written first."""
    folder.write(STATE_FILE, save(on_host(tensors), {"state": msgspec.json.encode(state).decode()}))
    folder.write(SPEC_FILE, msgspec.json.format(msgspec.json.encode(state.spec)) + b"\n")
    folder.write(HISTORY_FILE, msgspec.json.Encoder().encode_lines(state.history))
    if best_weights is not None:
        folder.write(WEIGHTS_FILE, save(on_host(best_weights)))


def on_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
