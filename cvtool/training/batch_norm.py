"""Batch norm over the rows of all ranks.

torch's SyncBatchNorm runs on GPUs alone, waits for them in every layer, and would drop the activations that
timm's norm layers include.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from cvtool.training import ranks


class SharedStatistics(TorchFunctionMode):
    """While it is active, whatever would normalise by its own batch does so by those of all ranks."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = kwargs or {}
        if function is functional.batch_norm and options["training"]:
            return _BatchNorm.apply(*args, *(options[name] for name in ("weight", "bias", "momentum", "eps")))
        return function(*args, **options)


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        inputs: Tensor,
        running_mean: Tensor | None,
        running_variance: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        momentum: float,
        eps: float,
    ) -> Tensor:
        variance, mean = (
            each.double() for each in torch.var_mean(inputs.float(), _axes(inputs), correction=0)
        )
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean**2])
        count, first, second = ranks.summed(moments * (inputs.numel() // len(mean)))
        mean, variance = (first / count).float(), (second / count - (first / count) ** 2).clamp(min=0).float()
        count = count.float()
        if running_mean is not None and running_variance is not None:
            running_mean.lerp_(mean, momentum)
            running_variance.lerp_(variance * count / (count - 1), momentum)
        context.save_for_backward(inputs, weight, mean, (variance + eps).rsqrt(), count)
        return functional.batch_norm(inputs, mean, variance, weight, bias, False, 0.0, eps)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, mean, scale, count = context.saved_tensors
        gradient, axes, channels = outer[0].float(), _axes(inputs), (-1, *[1] * (inputs.ndim - 2))
        normal = (inputs - mean.view(channels)) * scale.view(channels)
        own = torch.stack([(gradient * normal).sum(axes), gradient.sum(axes)])
        along, offset = (each.view(channels) for each in ranks.summed(own) / count)
        scale = scale if weight is None else scale * weight
        inner = ((gradient - offset - normal * along) * scale.view(channels)).to(inputs.dtype)
        affine = [
            each if is_needed else None
            for each, is_needed in zip(own, context.needs_input_grad[3:5], strict=True)
        ]
        return inner, None, None, *affine, None, None


def _axes(inputs: Tensor) -> list[int]:
    return [0, *range(2, inputs.ndim)]
