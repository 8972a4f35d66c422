import pytest
import torch

from cvtool.models import kernels


@pytest.fixture
def device(monkeypatch):
    """Where tensors make a kernel's function take Triton: the GPU, or else the CPU and the interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        assert kernels.uses_triton(torch.empty(0, device="cuda")), "Triton cannot run on this GPU"
        return torch.device("cuda")
    monkeypatch.setattr(kernels, "_triton_runs_on", lambda device: True)
    return torch.device("cpu")
