"""Which tokens of a clip to hide. Each kind ranks them, so that all hide exactly the same number."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# As shares of the picture's side.
_JITTER, _WANDER = 0.04, 0.12
# Of the strongest peak in the clip, and absolutely. A step with less borrows its neighbours' centre.
_FAINT, _NOISE = 0.25, 0.005
# In levels of brightness. Where there is less contrast, an encoder's vectors are arbitrary.
_FLAT, _TEXTURED = 1, 6


def hidden_count(tokens: int, ratio: float) -> int:
    """Of one time step's `tokens`. At least one is hidden, and one left."""
    return min(tokens - 1, max(1, round(ratio * tokens)))


def hide(kind: str, ratio: float, pixels: Tensor, motion: Tensor) -> Tensor:
    """Flags of `motion`'s shape (steps, side, side), by torch's generator. `pixels` is (T, S, S, 3)."""
    steps, side, _ = motion.shape
    if kind in NEED_MOTION:
        motion = motion * _texture(pixels, steps, side)
    ranks = _RANKINGS[kind](motion).reshape(1 if kind == "random" else steps, -1)
    chosen = ranks.topk(hidden_count(side**2, ratio) * steps // len(ranks), sorted=False).indices
    return torch.zeros_like(ranks, dtype=torch.bool).scatter_(1, chosen, True).view_as(motion)


def token_indices(is_hidden: Tensor) -> tuple[Tensor, Tensor]:
    """(B, …) flags to the (B, count) indices of the visible tokens and of the hidden ones."""
    flags = is_hidden.flatten(1)
    return (~flags).nonzero()[:, 1].view(len(flags), -1), flags.nonzero()[:, 1].view(len(flags), -1)


def _texture(pixels: Tensor, steps: int, side: int) -> Tensor:
    step = max(1, pixels.shape[1] // side // 4)
    green = pixels[:: len(pixels) // steps, ::step, ::step, 1].float()
    mean, square = functional.adaptive_avg_pool2d(torch.stack([green, green * green]), side)
    contrast: Tensor = (square - mean * mean).clamp(min=0).sqrt()
    return ((contrast - _FLAT) / (_TEXTURED - _FLAT)).clamp(0, 1)


def _motion(motion: Tensor) -> Tensor:
    steps, side, _ = motion.shape
    # A subject fills neighbouring tokens and steps; a false vector does not.
    places, times = torch.arange(side), torch.arange(steps)
    in_space = (-0.5 * ((places[:, None] - places) / max(1, side / 12)) ** 2).softmax(1)
    in_time = (-1.2 * (times[:, None] - times).abs()).softmax(1)
    strengths, peaks = (in_time @ (in_space @ motion @ in_space.T).flatten(1)).max(1)
    known = np.flatnonzero(strengths > max(_NOISE, _FAINT * float(strengths.max())))
    if not len(known):
        return _simulated(motion)
    centres = np.stack([np.interp(times, known, axis[known]) for axis in np.divmod(peaks.numpy(), side)], 1)
    return _boxes(torch.from_numpy(centres) + _JITTER * side * (2 * torch.rand(steps, 2) - 1), side)


def _simulated(motion: Tensor) -> Tensor:
    steps, side, _ = motion.shape
    speeds = _WANDER * (torch.randn(2) + 0.5 * torch.randn(steps, 2).cumsum(0)) / 2
    path = torch.rand(2) + speeds.cumsum(0)
    return _boxes((1 - (path % 2 - 1).abs()) * (side - 1), side)  # it bounces off the edges


def _boxes(centres: Tensor, side: int) -> Tensor:
    """Higher for tokens in a smaller square around each (row, column)."""
    offsets = (torch.arange(side) - centres[..., None]).abs()
    down, across = offsets[:, 0, :, None], offsets[:, 1, None, :]
    return -(torch.maximum(down, across) + 1e-3 * (down + across))


_RANKINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "motion": _motion,
    "sparse": lambda motion: motion + _NOISE * torch.rand_like(motion),
    "simulated": _simulated,
    "tube": lambda motion: torch.rand_like(motion[0]).expand_as(motion),
    "random": torch.rand_like,
}
NEED_MOTION = ("motion", "sparse")
