"""Compiles, for GPUs that are not here, whatever the `launch_examples()` of each test file would launch.

The arguments are specialised as in a real launch. Nothing runs, so the kernels' outputs stay unwritten.
Prints a line for each binary: the kernel's module and name, the architecture, and the size in bytes.
"""

import importlib
import pkgutil

from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

import tests.kernels
from cvtool.models import kernels

ARCHITECTURES = (80, 90)


class AbsentGpu:
    def __init__(self, architecture):
        self.architecture = architecture

    def get_current_device(self):
        return self.architecture  # Triton keeps its binaries by device

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def compile_instead(kernel, grid):
    def launch(*arguments, **options):
        for architecture in ARCHITECTURES:
            driver.set_active(AbsentGpu(architecture))
            binary = kernel.run(*arguments, grid=grid, warmup=True, **options).asm["cubin"]
            print(kernel.fn.__module__, kernel.fn.__name__, architecture, len(binary))

    return launch


if __name__ == "__main__":
    JITFunction.__getitem__ = compile_instead
    kernels._triton_runs_on = lambda device: True
    for module in pkgutil.iter_modules(tests.kernels.__path__, "tests.kernels."):
        if ".test_" in module.name:
            getattr(importlib.import_module(module.name), "launch_examples", lambda: None)()
