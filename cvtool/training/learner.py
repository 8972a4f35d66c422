"""A model with its optimiser: one step of learning, and the tensors that must outlive the process."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import torch
from torch import Tensor

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import checked_device
from cvtool.errors import CvtoolError, UsageError
from cvtool.models.stages import Trainable
from cvtool.training.data import Tensors
from cvtool.training.freezing import Freezing
from cvtool.training.task import Task

# A batch with more pixels than this is split, and its gradients accumulated.
_PIXELS_PER_PASS = {"cpu": 16 * 256**2, "mps": 16 * 256**2, "cuda": 64 * 256**2}


class Diverged(CvtoolError):
    pass


def for_training(hardware: Hardware, precision: str | None) -> Hardware:
    """With that precision or, given none, bf16 where the device has arithmetic for it."""
    if precision == "fp16":
        raise UsageError("training runs in bf16 or fp32; fp16 has too small a range")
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


class Learner:
    def __init__(self, model: Trainable, task: Task, freezing: Freezing, hardware: Hardware) -> None:
        self.model = model
        self._task, self._freezing, self._hardware = task, freezing, hardware
        self._device = torch.device(hardware.device)
        self.begin_training()
        self._trained = {
            name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad
        }
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self._trained.items():
            decay = task.weight_decay * (parameter.ndim > 1)
            groups.setdefault((task.rate_share(name, freezing), decay), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [
                {"params": members, "share": share, "weight_decay": decay}
                for (share, decay), members in groups.items()
            ],
            betas=task.betas,
            fused=True,
        )

    def begin_training(self) -> None:
        self._task.prepare(self.model, self._freezing)

    def step(self, batch: Tensors, rate: float) -> float:
        """Returns the loss. Raises Diverged, with the parameters untouched, if it is not finite."""
        size = len(batch[0])
        passes = min(size, math.ceil(size * self._task.example_pixels / _PIXELS_PER_PASS[self._device.type]))
        total = torch.zeros((), device=self._device)
        for part in zip(*(rows.to(self._device).tensor_split(passes) for rows in batch), strict=True):
            with mixed_precision(self._hardware):
                loss = self._task.loss(self.model, *part) * (len(part[0]) / size)
            loss.backward()
            total += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(
            self._trained.values(), self._task.largest_gradient, foreach=True
        )
        if not (total + norm).isfinite():
            raise Diverged("the loss or its gradient is not finite")
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        return float(total)

    def tensors(self) -> dict[str, Tensor]:
        """Raises Diverged rather than hand out weights that are not finite."""
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise Diverged("the weights are not finite")
        for name, parameter in self._trained.items():
            tensors |= {
                f"{moment}/{name}": value
                for moment, value in self._optimizer.state.get(parameter, {}).items()
            }
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights_in(tensors))
        for key, value in tensors.items():
            moment, _, name = key.partition("/")
            if moment != "model":
                parameter = self._trained[name]
                # The fused optimiser takes for granted that its tensors have their parameter's layout.
                placed = (
                    value.to(self._device, copy=True)
                    if moment == "step"
                    else torch.empty_like(parameter).copy_(value)
                )
                self._optimizer.state[parameter][moment] = placed


def weights_in(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix("model/"): tensor for name, tensor in tensors.items() if name.startswith("model/")
    }
