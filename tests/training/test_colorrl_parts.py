"""ColorRL's rewards, network and decoding, against direct computations."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import label

from cvtool.models.colorrl.rules import RULES
from cvtool.models.kernels.rewards import Truth, rewards_of
from cvtool.models.trainable import Blueprint
from cvtool.predict.colorrl import objects_of
from cvtool.predict.pieces import Numbered
from cvtool.predict.stitching import stitched
from cvtool.training.rings import truth_of
from tests.training import clusters
from tests.training.test_parts import ENCODERS

SPLIT_WEIGHT, BACKGROUND_WEIGHT = 1.5, 0.5


def paid(ids, bits, radii, step, pixel):
    """The paper's reward for one pixel, from its distance to every other. `bits` are (T, H, W)."""
    steps, own = len(bits), ids[pixel]
    if own < 0:
        return 0
    if step == 0:
        weight = 1 - BACKGROUND_WEIGHT if own else BACKGROUND_WEIGHT
        return weight if bits[0][pixel] == bool(own) else -weight
    history = bits[:, pixel[0], pixel[1]]
    if own == 0:
        return -BACKGROUND_WEIGHT * (history[step] and not history[:step].any())

    def shares(others):
        return [
            np.mean([(bits[:known, y, x] == history[:known]).all() for y, x in others] or [0])
            for known in (step, step + 1)
        ]

    members = np.argwhere(ids == own)
    before, after = shares(members)
    reward = after / steps - (before - after)
    for radius in radii:
        strangers = np.argwhere((ids > 0) & (ids != own))
        before, after = shares([each for each in strangers if np.hypot(*(members - each).T).min() <= radius])
        reward += SPLIT_WEIGHT * (before - after - after / steps)
    return reward


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    steps=st.integers(2, 4),
    values=st.lists(st.sampled_from([-1, 0, 1, 2, 7, 300]), min_size=1, max_size=6),
    radii=st.lists(st.sampled_from([0.5, 1, 1.5, 2, 3, 9]), min_size=1, max_size=3).map(sorted),
)
def test_rewards_for_both_actions_equal_a_pixel_pair_computation(seed, steps, values, radii):
    rng = np.random.default_rng(seed)
    ids, bits = rng.choice(values, (2, 3, 5)), rng.random((2, steps, 3, 5)) < rng.random()
    flat = torch.tensor(bits).flatten(2)
    rewards = rewards_of(truth_of(torch.tensor(ids), radii), flat, flat.float(), SPLIT_WEIGHT)
    for (action, image, step, *pixel), reward in np.ndenumerate(rewards.view(2, *bits.shape)):
        changed = bits[image].copy()
        changed[step, *pixel] = action
        assert reward == pytest.approx(paid(ids[image], changed, radii, step, tuple(pixel)), abs=1e-5)


def test_with_chances_the_rewards_are_the_mean_over_all_that_the_others_may_do():
    truth = truth_of(torch.tensor([[[1, 1, 2], [1, 2, 2]]]), [1, 2])
    first, chances = torch.tensor([1.0, 1, 1, 0, 1, 1]), torch.tensor([0.1, 0.5, 0.8, 0.3, 0.9, 0.4])

    def rewards(second):
        planes = torch.stack([first, second])[None]
        return rewards_of(truth, planes > 0.5, planes, SPLIT_WEIGHT)

    outcomes = torch.tensor(list(product([0.0, 1.0], repeat=6)))
    mean = sum(torch.where(bits > 0, chances, 1 - chances).prod() * rewards(bits) for bits in outcomes)
    torch.testing.assert_close(rewards(chances), mean)


def test_rewards_never_read_a_value_back_from_the_device():
    truth = Truth(*(part.to("meta") for part in truth_of(torch.tensor([[[1, 2, 0]]]), [1])))
    chances = torch.empty(1, 3, 3, device="meta")
    assert rewards_of(truth, chances > 0.5, chances, SPLIT_WEIGHT).shape == (2, 1, 3, 3)


def test_rings_grow_with_the_pixels_and_not_with_objects_times_pixels():
    def numbers_per_pixel(side):
        ids = clusters.tissue(np.random.default_rng(0), side)[1].astype(int)
        return sum(part.numel() for part in truth_of(torch.tensor(ids)[None], [7, 14])) / ids.size

    assert numbers_per_pixel(384) < 1.3 * numbers_per_pixel(96)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_both_rules_train_on_any_encoder_and_run_it_once(encoder):
    options = {"steps": 3, "diameter": 12}
    model = Blueprint("colorrl", encoder, ENCODERS[encoder], (0.5,) * 3, (0.25,) * 3, 3, options).build()
    calls = []
    model.encoder.register_forward_hook(lambda *_: calls.append(1))
    pixels = torch.randint(255, (1, 96, 96, 3), dtype=torch.uint8)
    truth = truth_of(torch.arange(96).expand(1, 96, 96) // 20, [6, 12])
    for name, unused in (("exact", {"critics"}), ("actor-critic", set())):
        model.zero_grad()
        RULES[name](model, pixels, truth)[0].backward()
        idle = {key.split(".")[0] for key, each in model.named_parameters() if each.grad is None}
        assert idle - {"encoder"} == unused
    assert len(calls) == 2


def same_partition(found, expected):
    pairs = np.unique([found.ravel(), expected.ravel()], axis=1)
    return ((found > 0) == (expected > 0)).all() and len(pairs.T) == len(set(pairs[0])) == len(set(pairs[1]))


@given(arrays(np.uint8, (4, 5), elements=st.integers(0, 15)))
def test_firm_bits_give_the_connected_pieces_of_each_colour(blocks):
    colours = blocks.repeat(4, 0).repeat(4, 1)
    logits = np.array([np.where(colours >> step & 1, 9, -9) for step in range(4)], np.float32)
    assert same_partition(objects_of(logits, 4), label(colours * (colours & 1), connectivity=1))


def test_slivers_and_hesitant_halves_join_their_object():
    logits = np.full((4, 8, 36), 9, np.float32)
    logits[1, :, 12:] = logits[2, :, 13:] = -9  # two steps put one border a pixel apart
    logits[3, :, 12:] = np.linspace(-1, 1, 24)  # the right object cannot make up its mind
    ids = objects_of(logits, 4)
    assert same_partition(np.delete(ids, 12, 1), np.tile(np.repeat([1, 2], [12, 23]), (8, 1))) and ids.all()


@settings(max_examples=12)
@given(height=st.integers(1, 300), width=st.integers(1, 300), seed=st.integers(0, 99))
def test_tiles_that_number_differently_are_joined_into_the_whole_pictures_objects(height, width, seed):
    rng = np.random.default_rng(seed)
    cells = clusters.tissue(rng, 300)[1].astype(np.int32)
    cells[cells % 7 == 0] = 0
    cells[40:44] = cells[:, 150:153] = 9999  # one object through many tiles
    cells = cells[:height, :width]

    def number(tile, *padded_size):
        assert padded_size == (96, 96)
        ids = label(tile, connectivity=1)
        shuffled = np.append(0, 1 + rng.permutation(ids.max())).astype(np.int32)[ids]
        return Numbered(shuffled, tile, tile.astype(np.float16))

    whole = stitched(cells, number, fixed_side=96)
    assert same_partition(whole.ids, label(cells, connectivity=1)) and (whole.winners == cells).all()


def test_tiles_that_place_borders_a_pixel_apart_join_no_neighbours():
    cells = clusters.tissue(np.random.default_rng(0), 300)[1].astype(np.int32)
    shifts = iter(np.random.default_rng(0).integers(0, 2, (99, 2)))

    def number(tile, *_):
        down, right = next(shifts)
        shifted = np.pad(tile, ((down, 0), (right, 0)), "edge")[: len(tile), : tile.shape[1]]
        return Numbered(shifted, tile, tile)

    ids = stitched(cells, number, fixed_side=128).ids
    whole_cells = [cell for cell in np.unique(cells) if (cells == cell).sum() > 80]
    votes = [np.bincount(ids[cells == cell]) for cell in whole_cells]
    assert len({each.argmax() for each in votes}) == len(whole_cells)
    assert min(each.max() / each.sum() for each in votes) > 0.65
