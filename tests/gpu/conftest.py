"""These tests run on a GPU if there is one, and need no more than torch, timm and transformers."""

import pytest
import torch

from cvtool.backends import torch_gpu
from tests.gpu.stand_in import CudaStandIn


@pytest.fixture
def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def gpu(device, monkeypatch):
    """What `--device cuda` gets during one test."""
    fresh = torch_gpu.Gpu(torch_gpu.Cuda(device) if device.type == "cuda" else CudaStandIn())
    monkeypatch.setattr(torch_gpu, "gpu_named", lambda name: fresh)
    yield fresh
    fresh.graphs.give_up()  # or the garbage collector might do it during a later capture
