"""The precision that training runs in."""

from contextlib import AbstractContextManager
from dataclasses import replace

import torch

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import checked_device
from cvtool.errors import UsageError


def for_training(hardware: Hardware, precision: str | None) -> Hardware:
    """With that precision or, given none, bf16 where the device has arithmetic for it."""
    if precision == "fp16":
        raise UsageError("fp16 has too small a range to train in; leave --precision at auto")
    device = checked_device(hardware.device)
    if device.type == "cuda":
        has_bf16 = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        has_bf16 = (
            device.type == "cpu"
            and torch.cpu._is_avx512_bf16_supported()
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
    return replace(hardware, precision=precision or ("bf16" if has_bf16 else "fp32"))


def mixed_precision(hardware: Hardware) -> AbstractContextManager[object]:
    return torch.autocast(
        torch.device(hardware.device).type, torch.bfloat16, enabled=hardware.precision == "bf16"
    )
