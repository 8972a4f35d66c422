"""Networks that are not ours run in OpenVINO only if it gives what torch does."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cvtool.backends import openvino_conversion
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Recipe, load_network
from cvtool.models.stages import Stage, StagedNetwork

FUNCTIONS = {
    "sound": lambda values: values.cumsum(1),
    "branches on its input": lambda values: values * 2 if values.sum() > 0 else values + 5,
    "keeps the traced size": lambda values: values / int(values.shape[1]),
    "has an unknown operation": torch.special.airy_ai,
}


class Function(Stage):
    needs_fp32 = True
    free_axes = {0: (1,)}

    def forward(self, values):
        return (self.function(values),)


def build(folder, name):
    stage = Function()
    stage.function = FUNCTIONS[name]
    network = StagedNetwork([stage], (torch.zeros(1, 4),))
    network.trials = [(torch.arange(4.0)[None],), (torch.arange(6.0)[None],)]
    return network


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_false_conversion_is_left_to_torch_and_not_tried_again(name, caplog, monkeypatch):
    weights = SimpleNamespace(name="it", identity="", cache=Path("cache/it"), folder=Path)
    recipe, values = Recipe(f"{__name__}:build", weights, {"name": name}), np.arange(7, dtype=np.float32)
    for _ in range(2):
        network = load_network(recipe, Hardware("cpu", "fp32", 1))
        assert type(network).__name__ == ("OpenVinoNetwork" if name == "sound" else "TorchNetwork")
        assert np.allclose(network(values)[0], FUNCTIONS[name](torch.tensor(values)[None])[0])
        monkeypatch.setattr(openvino_conversion, "convert_stages", None)
    assert caplog.text.count("it will run in torch") == (name != "sound")
