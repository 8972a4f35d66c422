import pytest
import torch
from torch.nn import functional

from cvtool.models.kernels.upsample import upsample_and_decide, upsample_and_decide_in_torch

BOTH = (upsample_and_decide, upsample_and_decide_in_torch)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("level", [None, 0, 0.7])
@pytest.mark.parametrize(
    "shape, region, size",
    [
        ((5, 7, 9), (0, 0, 9, 7), (67, 19)),
        ((3, 7, 9), (1.3, 0.6, 8.2, 7), (33, 21)),
        ((2, 1, 1), (0, 0, 1, 1), (3, 5)),
        ((1, 9, 9), (0, 0, 9, 9), (4, 1)),
    ],
)
def test_the_kernel_equals_torch(device, shape, region, size, level):
    found, expected = (each(noise(*shape).to(device), region, size, level) for each in BOTH)
    assert found.dtype == expected.dtype
    assert torch.equal(found, expected)


def test_they_agree_where_rounding_decides(device):
    planes = noise(1, 7, 9).expand(2, -1, -1).clone()
    planes[1] = planes[1].nextafter(noise(9, 7).T * 100)
    found, expected = (each(planes.to(device), (1.3, 0.6, 8.2, 7), (67, 19), None) for each in BOTH)
    assert 0.1 < found.float().mean() < 0.9
    assert torch.equal(found, expected)


def test_a_region_is_a_cut_from_the_whole(device):
    planes = noise(6, 5, 4).permute(2, 0, 1)
    whole = functional.interpolate(planes[None], scale_factor=4, mode="bilinear")[0].argmax(0)
    for function in BOTH:
        found = function(planes.to(device), (0.75, 1.25, 5, 4), (17, 11), None)
        assert torch.equal(found.cpu().long(), whole[5:16, 3:])


def test_ties_go_to_the_first_plane_and_are_not_above_the_level(device):
    planes = torch.tensor([0.0, 2, 1, 2], device=device).view(4, 1, 1).expand(4, 2, 2)
    for function in BOTH:
        assert (function(planes, (0, 0, 2, 2), (8, 8), None) == 1).all()
        assert not function(planes, (0, 0, 2, 2), (8, 8), 2).any()


def test_more_planes_than_a_byte_counts(device):
    planes = torch.arange(257.0, device=device).view(-1, 1, 1)
    assert upsample_and_decide(planes, (0, 0, 1, 1), (2, 1), None).tolist() == [[256, 256]]


def test_an_empty_size(device):
    for function in BOTH:
        assert function(noise(2, 3, 3).to(device), (1, 1, 1, 2), (0, 4), None).shape == (4, 0)


def launch_examples():
    for level in (None, 0):
        upsample_and_decide(noise(1, 1, 1), (0, 0, 1, 1), (1, 1), level)
