"""Loading weights strictly: every tensor present, none left over, and no pickled code."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from cvtool.errors import CvtoolError, reason
from cvtool.models.weight_files import weight_files


def read_weights(folder: Path) -> dict[str, Tensor]:
    return {name: tensor for file in weight_files(folder) for name, tensor in _read(file).items()}


def _read(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    except UnpicklingError as error:
        raise CvtoolError(
            f"{file} is damaged or holds code, which is never run; get it again, best as model.safetensors"
        ) from error
    except (OSError, EOFError, RuntimeError, SafetensorError) as error:
        raise CvtoolError(f"cannot read the weights in {file.parent}: {reason(error)}") from error


def renamed(weights: Mapping[str, Tensor], rules: Sequence[tuple[str, str]]) -> dict[str, Tensor]:
    """Applies each (pattern, replacement) in turn to every name."""

    def rename(name: str) -> str:
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): tensor for name, tensor in weights.items()}


def load_strictly(module: nn.Module, weights: Mapping[str, Tensor], origin: Path) -> None:
    expected, given = _without_counters(module.state_dict()), _without_counters(weights)
    shared = expected.keys() & given.keys()
    problems = {
        "missing": expected.keys() - shared,
        "unexpected": given.keys() - shared,
        "of the wrong shape": {name for name in shared if weights[name].shape != expected[name].shape},
    }
    found = [f"{len(names)} {kind}, such as {min(names)}" for kind, names in problems.items() if names]
    if found:
        raise CvtoolError(
            f"the tensors in {origin} do not fit its config.json: {'; '.join(found)}; "
            "get both from the same model"
        )
    module.load_state_dict(weights, strict=False)


def _without_counters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Batch norm's step counters change no result, and checkpoints hold any subset of them."""
    return {name: tensor for name, tensor in weights.items() if not name.endswith("num_batches_tracked")}
