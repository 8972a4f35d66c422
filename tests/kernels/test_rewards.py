import pytest
import torch

from cvtool.models.kernels.rewards import Truth, rewards_in_torch, rewards_of
from cvtool.training.rings import truth_of


def episode(shape, steps, values, radii=(1, 2.5)):
    torch.manual_seed(steps)
    ids = torch.tensor(values)[torch.randint(len(values), shape)]
    chances = torch.rand(shape[0], steps, shape[1] * shape[2])
    return truth_of(ids, radii), torch.rand_like(chances) < chances, chances


def launch_examples():
    rewards_of(*episode((2, 4, 4), 5, [0, 1, 2]), 1.5)
    rewards_of(*episode((1, 1, 1), 2, [0], radii=[1]), 1.0)


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize(
    ("shape", "steps", "values"),
    [
        ((2, 17, 19), 5, [-1, 0, 1, 2, 7, 300]),
        ((3, 2, 3), 8, [0, 1, 2, 3]),
        ((1, 1, 1), 2, [4]),
        ((2, 3, 5), 3, [0]),
        ((1, 3, 5), 3, [-1]),
    ],
)
def test_rewards_equal_those_in_torch(shape, steps, values, is_sampled, device):
    truth, bits, chances = episode(shape, steps, values)
    chances = bits.float() if is_sampled else chances
    found = rewards_of(Truth(*(part.to(device) for part in truth)), bits.to(device), chances.to(device), 1.5)
    torch.testing.assert_close(found.cpu(), rewards_in_torch(truth, bits, chances, 1.5))


def test_no_images_earn_nothing(device):
    truth, *planes = episode((1, 2, 2), 3, [1, 2])
    truth = Truth(*(part[:0].to(device) for part in truth))
    assert rewards_of(truth, *(each[:0].to(device) for each in planes), 1.5).shape == (2, 0, 3, 4)
