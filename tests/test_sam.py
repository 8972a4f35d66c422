"""Our arrangement of SAM 2.1 against transformers' own."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from cvtool.models.sam.checkpoint import load_box_encoder, load_image_encoder, load_mask_decoder
from cvtool.predict.box_masks import tidied, upsample_in_box
from cvtool.predict.checkpoint import find_checkpoint


def run(network, *tensors):
    for stage in network.stages:
        tensors = stage(*tensors)
    return tensors


def test_mask_logits_equal_transformers(astronaut):
    folder = find_checkpoint("sam2.1-hiera-tiny").folder()
    pixels = torch.from_numpy(np.array(astronaut.resize((1024, 1024))))[None]
    # The last two frame nothing clear, which makes SAM fall back on another candidate.
    boxes = torch.tensor(
        [[[40.0, 30, 730, 1020], [700, 0, 940, 560], [0, 0, 1024, 1024], [600, 500, 900, 700]]]
    )

    (ours,) = run(
        load_mask_decoder(folder),
        *run(load_box_encoder(folder), boxes),
        *run(load_image_encoder(folder), pixels),
    )

    inputs = transformers.Sam2ImageProcessor.from_pretrained(folder)(pixels[0].numpy(), return_tensors="pt")
    with torch.no_grad():
        oracle = transformers.Sam2Model.from_pretrained(folder).eval()
        theirs = oracle(inputs["pixel_values"], input_boxes=boxes, multimask_output=False).pred_masks
    torch.testing.assert_close(ours, theirs[:, :, 0], atol=2e-3, rtol=1e-4)


@given(st.integers(16, 90), st.integers(16, 90), st.lists(st.floats(-0.2, 1.2), min_size=4, max_size=4))
def test_upsampling_a_box_equals_cutting_it_from_the_whole(width, height, corners):
    logits = torch.randn(16, 16, generator=torch.Generator().manual_seed(width))
    whole = functional.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0].numpy()
    patch = upsample_in_box(logits.numpy(), np.multiply(corners, [width, height] * 2), (width, height))
    expected = whole[patch.window]
    assert (patch.inside == (expected > 0))[np.abs(expected) > 1e-3].all()


@pytest.mark.parametrize("box", [(5, 5, 5, 9), (30, 0, 40, 9), (9, 9, 2, 2)])
def test_a_box_without_pixels_gives_an_empty_mask(box):
    assert upsample_in_box(np.ones((4, 4), np.float32), box, (20, 10)).encode((10, 20)).counts == "X6"


def test_specks_and_pinholes_go_but_real_holes_and_parts_stay():
    clean = np.full((64, 64), -5, np.float32)
    clean[5:45, 5:45], clean[10:20, 10:20], clean[50:60, 50:60] = 5, -5, 5
    noisy = clean.copy()
    noisy[30, 30:32], noisy[2, 60] = -1, 1
    assert ((tidied(noisy) > 0) == (clean > 0)).all()
