"""The arithmetic of int8: which numbers a layer's inputs and weights are rounded to."""

from typing import NamedTuple

import numpy as np

from cvtool.backends.network import Array

COLOURS = 3
# Of the widest channel's span. A channel that was silent on the samples may not be on other pictures.
_LEAST_SPAN = 0.01
# Without VNNI, x86 adds the products of two neighbouring channels in 16 bits, and saturates there.
# Inputs reach 255, so such a pair of weights may add up to 128, of which rounding can take 1.
_PAIR_LIMIT = 127
# Floyd and Steinberg's shares of an error, by the rows down and columns across.
_DIFFUSION = {(0, 1): 7, (1, -1): 3, (1, 0): 5, (1, 1): 1}


class Scale(NamedTuple):
    """For each channel, the code n stands for low + n · step."""

    low: Array
    step: Array
    mean: Array
    """Of the values, not the codes."""


def scale_for(low: Array, high: Array, mean: Array) -> Scale:
    """Each channel's span is widened to the geometric mean of its own and the widest.

    Its own would be finest, but the steps are multiplied into the weights, which must also fit a byte
    (SmoothQuant's balance). The slack keeps unusual pictures from being clipped.
    """
    widest = (high - low).max()
    span = np.sqrt(widest * np.maximum(high - low, _LEAST_SPAN * widest))
    return Scale((low + high - span) / 2 if low.min() < 0 else 0 * low, span / 255, mean)


def rounded_weights(weights: Array, scale: Scale) -> tuple[Array, Array, Array]:
    """For (outputs, inputs, ...) weights: int8 ones for the codes, a step for each output, and a bias that
    makes the layer exact for the mean input."""
    per_input = (-1, *[1] * (weights.ndim - 2))
    within_output = tuple(range(1, weights.ndim))
    exact = weights * scale.step.reshape(per_input)
    is_first = weights.ndim == 4 and weights.shape[1] == COLOURS
    if is_first or weights.shape[1] % 2:
        largest = 2 * np.abs(exact)
    else:  # two large weights are rarely neighbours, so this keeps nearly all eight bits
        pairs = exact[:, ::2], exact[:, 1::2]
        largest = np.maximum.reduce([np.abs(pairs[0]), np.abs(pairs[1]), np.abs(pairs[0] + pairs[1])])
    steps = np.maximum(largest.max(within_output, keepdims=True), 1e-12) / _PAIR_LIMIT
    integers = _diffused(exact / steps) if is_first else np.rint(exact / steps)
    mean_codes = ((scale.mean - scale.low) / scale.step).reshape(per_input)
    bias = (weights * scale.mean.reshape(per_input) - integers * steps * mean_codes).sum(within_output)
    return integers.astype(np.int8), steps, bias


def _diffused(kernels: Array) -> Array:
    """Each rounding error is passed on to the next taps. Neighbouring pixels are alike, so the errors cancel
    where they would otherwise make edge filters answer to brightness."""
    kernels, (rows, columns) = kernels.copy(), kernels.shape[2:]
    for row, column in np.ndindex(rows, columns):
        rounded = np.rint(kernels[..., row, column]).clip(-64, 64)
        error, kernels[..., row, column] = kernels[..., row, column] - rounded, rounded
        onward = {
            (row + down, column + across): share
            for (down, across), share in _DIFFUSION.items()
            if row + down < rows and 0 <= column + across < columns
        }
        for tap, share in onward.items():
            kernels[..., *tap] += error * share / sum(onward.values())
    return kernels
