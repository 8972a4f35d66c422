import os
import pkgutil
import subprocess
import sys

import pytest
import torch

from cvtool.models import kernels


def test_the_cpu_gets_torch():
    assert not kernels.uses_triton(torch.zeros(1))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_tracers_get_torch(device):
    class Choice(torch.nn.Module):
        def forward(self, tensor):
            return tensor + (1 if kernels.uses_triton(tensor) else 2)

    zero = torch.zeros(1, device=device)
    assert Choice()(zero) == 1
    assert torch.jit.trace(Choice(), zero, check_trace=False)(zero) == 2
    assert torch.export.export(Choice(), (zero,)).module()(zero) == 2


def test_a_gpu_without_triton_gets_torch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setitem(sys.modules, "triton.runtime", None)
    assert not kernels._triton_runs_on.__wrapped__(torch.device("cuda"))


def test_every_kernel_compiles_for_ampere_and_hopper():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.kernels.ahead_of_time"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    binaries = [line.split() for line in done.stdout.splitlines()]
    modules = [module.name for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}.")]
    assert {(module, architecture) for module, _, architecture, size in binaries if int(size)} == {
        (module, architecture)
        for module in modules
        if module.endswith("_triton")
        for architecture in ("80", "90")
    }
