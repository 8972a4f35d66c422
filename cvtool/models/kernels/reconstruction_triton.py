"""A program to a hidden token. Both passes make its target from the clip's bytes, so none is ever stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cvtool.models.video.patches import LEAST_SPREAD


class ReconstructionLoss(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, predicted: Tensor, clips: Tensor, hidden: Tensor, *form: int) -> Tensor:
        inputs = [each.contiguous() for each in (predicted, clips, hidden)]
        context.save_for_backward(*inputs)
        context.form = form
        errors = predicted.new_empty(hidden.shape, dtype=torch.float32)
        _launch(inputs, form, errors, None)
        return errors.mean()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        gradient = torch.empty_like(inputs[0])
        _launch(inputs, context.form, gradient, outer[0])
        return gradient, *[None] * 5


def _launch(inputs: list[Tensor], form: tuple[int, ...], output: Tensor, outer: Tensor | None) -> None:
    (predicted, clips, hidden), (tubelet, patch, normalise) = inputs, form
    if hidden.numel():
        with torch.cuda.device_of(predicted):
            _compare[(hidden.numel(),)](
                *inputs,
                output,
                outer,
                hidden.shape[1],
                clips[0].numel(),
                2 / predicted.numel(),
                SIZE=clips.shape[-2],
                TUBELET=tubelet,
                PATCH=patch,
                NORMALISE=normalise,
                LEAST_SPREAD=LEAST_SPREAD,
                BLOCK=triton.next_power_of_2(predicted.shape[2]),
            )


@triton.jit(do_not_specialize=["per_clip"])
def _compare(
    predicted: tl.tensor,
    clips: tl.tensor,
    hidden: tl.tensor,
    output: tl.tensor,
    outer: tl.tensor | None,
    per_clip: tl.tensor,
    clip_bytes: tl.tensor,
    slope: tl.tensor,
    SIZE: tl.constexpr,
    TUBELET: tl.constexpr,
    PATCH: tl.constexpr,
    NORMALISE: tl.constexpr,
    LEAST_SPREAD: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Writes the token's mean squared error or, given the `outer` gradient, its prediction's gradient."""
    SIDE: tl.constexpr = SIZE // PATCH
    RUN: tl.constexpr = PATCH * 3
    PIXELS: tl.constexpr = TUBELET * PATCH * PATCH
    program = tl.program_id(0).to(tl.int64)
    token = tl.load(hidden + program)
    top = token // (SIDE * SIDE) * (TUBELET * SIZE) + token // SIDE % SIDE * PATCH
    corner = clips + program // per_clip * clip_bytes + top * (SIZE * 3) + token % SIDE * RUN
    values = tl.arange(0, BLOCK)
    inside = values < PIXELS * 3
    lines = values // (RUN * PATCH) * SIZE + values // RUN % PATCH
    levels = tl.load(corner + lines * (SIZE * 3) + values % RUN, inside, 0).to(tl.int32)

    targets = levels.to(tl.float32) / 255.0
    if NORMALISE:
        for channel in tl.static_range(3):
            is_own = inside & (values % 3 == channel)
            # In integers, so that a flat patch gives exactly 0, and not rounding errors over a tiny spread.
            centred = tl.where(is_own, levels * PIXELS - tl.sum(tl.where(is_own, levels, 0), 0), 0)
            offsets = centred.to(tl.float32) * (1.0 / (255 * PIXELS))
            spread = tl.sqrt(tl.sum(offsets * offsets, 0) / (PIXELS - 1)) + LEAST_SPREAD
            targets = tl.where(is_own, offsets / spread, targets)

    places = program * (PIXELS * 3) + values
    errors = tl.load(predicted + places, inside, 0.0).to(tl.float32) - targets
    if outer is None:
        tl.store(output + program, tl.sum(errors * errors, 0) / (PIXELS * 3))
    else:
        tl.store(output + places, (errors * (tl.load(outer) * slope)).to(output.dtype.element_ty), inside)
