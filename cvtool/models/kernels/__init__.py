"""Steps that torch leaves slow on a GPU.

Each `NAME.py` has the function to call and its plain torch version. It imports the kernel from
`NAME_triton.py` only once `uses_triton` has said yes, so that nothing else needs Triton.
"""

from functools import cache

import torch
from torch import Tensor


def uses_triton(tensor: Tensor) -> bool:
    """Tracers and compilers get the torch version, which they can see into."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    return not is_traced and _triton_runs_on(tensor.device)


@cache
def _triton_runs_on(device: torch.device) -> bool:
    if device.type != "cuda" or torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # builds a C module, as every launcher will
    except Exception:  # no Triton, C compiler, Python.h or writable cache: each raises another type
        return False
    return True
