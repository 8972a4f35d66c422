import numpy as np
import pytest
import torch
from PIL import Image

from cvtool.models.kernels.resize import Encoding, resize_onto, resize_onto_in_torch

NORMALISED = {"mean": (120, 110.5, 100), "scale": (0.02, 0.03, 0.01)}


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize(
    "source, size",
    [
        ((31, 9), (47, 13)),
        ((67, 11), (41, 7)),
        ((50, 7), (11, 17)),
        ((16, 8), (32, 16)),  # both are full of ties in rounding
        ((16, 16), (8, 8)),
        ((1, 1), (5, 3)),
        ((3, 2), (1, 1)),
        ((13, 9), (13, 9)),
        ((255, 1), (86, 1)),
    ],
)
def test_resizing_is_that_of_pillow(device, source, size):
    pixels = noise(*source)
    expected = np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), int)
    for function in (resize_onto, resize_onto_in_torch):
        found = function(torch.from_numpy(pixels).to(device), size, size, Encoding())
        assert found.dtype == torch.uint8
        np.testing.assert_array_equal(found.cpu(), expected)


@pytest.mark.parametrize(
    "source, size", [((640, 427), (1199, 800)), ((2001, 1500), (1066, 800)), ((60_000, 2), (48_000, 1))]
)
def test_large_pictures_too(device, source, size):
    pixels = noise(*source)
    function = resize_onto if device.type == "cuda" else resize_onto_in_torch  # the interpreter is too slow
    found = function(torch.from_numpy(pixels).to(device), size, size, Encoding())
    assert np.array_equal(found.cpu(), Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_it_normalises_the_picture_and_fills_the_rest(device, dtype):
    pixels = torch.from_numpy(noise(20, 10)).to(device)[:, ::2]
    arguments = pixels, (20, 5), (45, 11), Encoding(**NORMALISED, dtype=dtype), (3, 4), 7
    found = resize_onto(*arguments)
    # The interpreter cuts bf16 off where a GPU rounds.
    slack = 0.01 if (device.type, dtype) == ("cpu", torch.bfloat16) else 0
    torch.testing.assert_close(found, resize_onto_in_torch(*arguments), rtol=slack, atol=0)
    resized = np.array(
        Image.fromarray(pixels.cpu().numpy()).resize((20, 5), Image.Resampling.BILINEAR), float
    )
    expected = np.full((11, 45, 3), 7.0)
    expected[4:9, 3:23] = (resized - NORMALISED["mean"]) * NORMALISED["scale"]
    np.testing.assert_allclose(found.float().cpu(), expected, atol=0.05)


@pytest.mark.parametrize("canvas", [(0, 0), (4, 0), (4, 3)])
def test_an_empty_picture_leaves_a_bare_canvas(device, canvas):
    for function in (resize_onto, resize_onto_in_torch):
        found = function(torch.from_numpy(noise(3, 3)).to(device), (0, 0), canvas, Encoding(), fill=9)
        assert torch.equal(found.cpu(), torch.full((*canvas[::-1], 3), 9, dtype=torch.uint8))


def launch_examples():
    for dtype in (torch.uint8, torch.float16):
        resize_onto(torch.from_numpy(noise(1, 1)), (1, 1), (1, 1), Encoding(dtype=dtype))
