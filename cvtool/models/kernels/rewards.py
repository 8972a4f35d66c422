"""ColorRL's foreground, merge and split rewards of all steps, from one histogram of objects by colour."""

from typing import NamedTuple

import torch
from torch import Tensor

from cvtool.models.kernels import uses_triton

_BACKGROUND_WEIGHT = 0.5


class Truth(NamedTuple):
    """A batch's objects. An object's ring is the other objects' pixels within some radius of it."""

    ids: Tensor
    """(B, pixels): objects from 1, background 0, and negative where nothing is known."""
    sizes: Tensor
    """(B, 1 + objects, 1 + radii): the pixels in each object, then in each of its rings."""
    rings: Tensor
    """(B, entries, 3): a pixel, an object, and the first of that object's rings (from 1) that holds the
    pixel. Padded with zeros. A list, because a mask per object would take objects × pixels."""


def rewards_of(truth: Truth, bits: Tensor, chances: Tensor, split_weight: float) -> Tensor:
    """(2, B, T, pixels): what each pixel earns at each step for a 0 and for a 1.

    `bits` (B, T, pixels) are the actions taken, which give the colours that each step starts from. Within
    a step, the other pixels choose 1 with their `chances`: pass the bits again for the rewards that were
    paid, or probabilities for the expected ones. The merge reward has weight 1.
    """
    if uses_triton(chances):
        from cvtool.models.kernels import rewards_triton

        return rewards_triton.rewards_of(truth, bits, chances, split_weight, _BACKGROUND_WEIGHT)
    return rewards_in_torch(truth, bits, chances, split_weight)


def rewards_in_torch(truth: Truth, bits: Tensor, chances: Tensor, split_weight: float) -> Tensor:
    batch, steps, _ = bits.shape
    objects, regions = truth.sizes.shape[1:]
    # A colour before step t has t bits. A leading 1 keeps the colours of different steps apart.
    place_values = 2 ** torch.arange(steps, device=bits.device)[:, None]
    before = (bits * place_values).cumsum(1)[:, :-1]
    colours, chance = before + place_values[1:], chances[:, 1:]

    cells = truth.ids.clamp(min=0)[:, None] * 2**steps + colours
    pixel, owner, ring = truth.rings[:, None].expand(-1, steps - 1, -1, -1).unbind(3)
    ring_cells = (ring * objects + owner) * 2**steps + colours.gather(2, pixel)
    counted = torch.cat([cells, ring_cells], 2).flatten(1)
    ones = torch.cat([chance, chance.gather(2, pixel)], 2).flatten(1)
    histogram = chances.new_zeros(2, batch, regions * objects * 2**steps)
    histogram[0].scatter_add_(1, counted, 1 - ones)
    histogram[1].scatter_add_(1, counted, ones)

    histogram = histogram.view(2, batch, regions, objects, -1)
    sizes = truth.sizes.transpose(1, 2).clamp(min=1)[..., None]
    own = histogram[:, :, 0] / sizes[:, 0]
    others = (histogram[:, :, 1:].cumsum(2) / sizes[:, 1:]).sum(2)
    # Both rewards have the form x_t / T - (x_{t-1} - x_t), and x_{t-1} is the sum over both actions.
    worth = own - split_weight * others
    table = worth * (1 + 1 / steps) - worth.sum(0)
    on_objects = table.flatten(2).gather(2, cells.flatten(1).expand(2, -1, -1)).view(2, *cells.shape)
    # Whichever action a pixel takes, it has its own colour.
    itself = ((1 + 1 / steps) / sizes[:, 0, :, 0]).gather(1, truth.ids.clamp(min=0))[:, None]
    on_objects += itself * torch.stack([chance, 1 - chance])

    is_object, is_background = truth.ids[:, None] > 0, truth.ids[:, None] == 0
    later = on_objects * is_object
    later[1] -= _BACKGROUND_WEIGHT * (is_background & (before == 0))
    first = (1 - _BACKGROUND_WEIGHT) * is_object - _BACKGROUND_WEIGHT * is_background
    return torch.cat([torch.stack([-first, first]), later], 2)
