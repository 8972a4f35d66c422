"""Clips as tokens of pixels."""

import torch
from torch import Tensor

LEAST_SPREAD = 1e-6


def as_patches(clips: Tensor, tubelet: int, patch: int) -> Tensor:
    """(B, T, S, S, 3) to (B, tokens, tubelet × patch × patch × 3), by time, row and column.

    Single pictures may come without the axis of time.
    """
    batch, side = clips.shape[0], clips.shape[-2] // patch
    cells = clips.reshape(-1, tubelet, side, patch, side, patch * 3)
    return cells.permute(0, 2, 4, 1, 3, 5).reshape(batch, -1, tubelet * patch * patch * 3)


def as_clips(patches: Tensor, tubelet: int, patch: int, size: int) -> Tensor:
    """Undoes `as_patches`."""
    cells = patches.reshape(-1, size // patch, size // patch, tubelet, patch, patch * 3)
    return cells.permute(0, 3, 1, 4, 2, 5).reshape(len(patches), -1, size, size, 3)


def picked(tokens: Tensor, indices: Tensor) -> Tensor:
    """(B, N, C) and (B, K) to (B, K, C)."""
    starts = torch.arange(len(tokens), device=indices.device)[:, None] * tokens.shape[1]
    return tokens.flatten(0, 1).index_select(0, (indices + starts).flatten()).unflatten(0, indices.shape)


def patch_statistics(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and spread that normalise each channel of (…, 3, pixels) values from 0 to 1."""
    mean = pixels.mean(-1, keepdim=True)
    # Several times faster than `std` on a CPU.
    length = torch.linalg.vector_norm(pixels - mean, dim=-1, keepdim=True)
    return mean, length / (pixels.shape[-1] - 1) ** 0.5 + LEAST_SPREAD


def by_channel(patches: Tensor) -> Tensor:
    """(B, K, pixels × 3) to a view that is (B, K, 3, pixels)."""
    return patches.unflatten(2, (-1, 3)).transpose(2, 3)
