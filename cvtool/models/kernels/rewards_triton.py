"""One launch fills the histogram of objects by colour, and a second one reads each pixel's rewards off it."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 256


def rewards_of(
    truth: tuple[Tensor, ...], bits: Tensor, chances: Tensor, split_weight: float, background_weight: float
) -> Tensor:
    ids, sizes, rings = (part.contiguous() for part in truth)
    (batch, steps, pixels), (_, objects, regions), entries = bits.shape, sizes.shape, rings.shape[1]
    bits, chances = bits.contiguous().view(torch.uint8), chances.float().contiguous()
    rewards = chances.new_empty(2, batch, steps, pixels)
    if rewards.numel():
        histogram = chances.new_zeros(batch, objects, regions, 2**steps, 2)
        shared = (ids, bits, chances, histogram, pixels, objects, steps, regions, _BLOCK)
        with torch.cuda.device_of(chances):
            _count[triton.cdiv(pixels + entries, _BLOCK), batch](*shared, rings if entries else ids, entries)
            _pay[triton.cdiv(pixels, _BLOCK), batch](
                *shared, sizes, rewards[0], rewards[1], split_weight, background_weight
            )
    return rewards


@triton.jit(do_not_specialize=["pixels", "objects", "entries"])
def _count(
    ids: tl.tensor,
    bits: tl.tensor,
    chances: tl.tensor,
    histogram: tl.tensor,
    pixels: tl.tensor,
    objects: tl.tensor,
    STEPS: tl.constexpr,
    REGIONS: tl.constexpr,
    BLOCK: tl.constexpr,
    rings: tl.tensor,
    entries: tl.tensor,
) -> None:
    """Over an image's pixels, each for its own object, and then over the entries of its rings."""
    image = tl.program_id(1).to(tl.int64)
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    is_pixel = index < pixels
    is_entry = (index >= pixels) & (index - pixels < entries)
    entry = rings + 3 * (image * entries + index - pixels)
    pixel = tl.where(is_pixel, index, tl.load(entry, is_entry, 0))
    owner = tl.load(ids + image * pixels + index, is_pixel, 0) + tl.load(entry + 1, is_entry, 0)
    row = (image * objects + owner) * REGIONS + tl.load(entry + 2, is_entry, 0)
    counts = owner > 0  # nothing reads the background's row, for which most threads would queue
    before = tl.full([BLOCK], 0, tl.int32)
    for step in tl.static_range(1, STEPS):
        place = (image * STEPS + step) * pixels + pixel
        before += tl.load(bits + place - pixels, counts, 0).to(tl.int32) * (1 << (step - 1))
        chance = tl.load(chances + place, counts, 0.0)
        cell = histogram + 2 * (row * (1 << STEPS) + before + (1 << step))
        tl.atomic_add(cell, 1.0 - chance, counts, sem="relaxed")
        tl.atomic_add(cell + 1, chance, counts, sem="relaxed")


@triton.jit(do_not_specialize=["pixels", "objects"])
def _pay(
    ids: tl.tensor,
    bits: tl.tensor,
    chances: tl.tensor,
    histogram: tl.tensor,
    pixels: tl.tensor,
    objects: tl.tensor,
    STEPS: tl.constexpr,
    REGIONS: tl.constexpr,
    BLOCK: tl.constexpr,
    sizes: tl.tensor,
    for_zero: tl.tensor,
    for_one: tl.tensor,
    SPLIT_WEIGHT: tl.constexpr,
    BACKGROUND_WEIGHT: tl.constexpr,
) -> None:
    image = tl.program_id(1).to(tl.int64)
    pixel = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = pixel < pixels
    owner = tl.load(ids + image * pixels + pixel, inside, -1)
    is_object = owner > 0
    row = (image * objects + owner) * REGIONS
    share = 1.0 / tl.maximum(tl.load(sizes + row, is_object, 1).to(tl.float32), 1.0)
    penalty = (owner == 0).to(tl.float32) * BACKGROUND_WEIGHT
    first = is_object.to(tl.float32) * (1.0 - BACKGROUND_WEIGHT) - penalty
    tl.store(for_zero + image * STEPS * pixels + pixel, -first, inside)
    tl.store(for_one + image * STEPS * pixels + pixel, first, inside)

    before = tl.full([BLOCK], 0, tl.int32)
    for step in tl.static_range(1, STEPS):
        place = (image * STEPS + step) * pixels + pixel
        before += tl.load(bits + place - pixels, inside, 0).to(tl.int32) * (1 << (step - 1))
        cell = histogram + 2 * (row * (1 << STEPS) + before + (1 << step))
        zero = tl.load(cell, is_object, 0.0) * share
        one = tl.load(cell + 1, is_object, 0.0) * share
        zeros_near = tl.full([BLOCK], 0, tl.float32)
        ones_near = tl.full([BLOCK], 0, tl.float32)
        for ring in tl.static_range(1, REGIONS):
            zeros_near += tl.load(cell + ring * (2 << STEPS), is_object, 0.0)
            ones_near += tl.load(cell + ring * (2 << STEPS) + 1, is_object, 0.0)
            size = tl.maximum(tl.load(sizes + row + ring, is_object, 1).to(tl.float32), 1.0)
            zero -= zeros_near * SPLIT_WEIGHT / size
            one -= ones_near * SPLIT_WEIGHT / size
        chance = tl.load(chances + place, is_object, 0.0)
        both = zero + one
        zero = (zero + chance * share) * (1.0 + 1.0 / STEPS) - both
        one = (one + (1.0 - chance) * share) * (1.0 + 1.0 / STEPS) - both
        tl.store(for_zero + place, tl.where(is_object, zero, 0.0), inside)
        tl.store(for_one + place, tl.where(is_object, one, tl.where(before == 0, -penalty, 0.0)), inside)
