"""Pictures reach a network as its own processor would make them."""

import numpy as np
import pytest
import torch
import transformers as t
from hypothesis import given
from hypothesis import strategies as st
from transformers.image_transforms import get_size_with_aspect_ratio

from cvtool.media.image import ImageFrame
from cvtool.models.adapter.preparation import Preparation
from cvtool.models.adapter.stages import Input
from cvtool.predict.adapter.pictures import view_of
from cvtool.predict.adapter.predictors import BoxFinder
from cvtool.predict.adapter.processors import imitation_of
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.request import Request
from tests.adapter.checkpoints import SQUARE, d_fine, save

PADDED = {"size": {"max_height": 96, "max_width": 96}, "do_pad": True, "pad_size": SQUARE}
CROPPED = {"size": {"shortest_edge": 80}, "crop_size": {"height": 64, "width": 64}}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("RfDetr", {"size": SQUARE}),
        ("ConditionalDetr", PADDED),
        ("MaskFormer", {"size": {"shortest_edge": 70, "longest_edge": 200}}),
        ("MobileViT", CROPPED),
        ("PoolFormer", CROPPED),
        ("Levit", CROPPED),
        ("DeiT", CROPPED | {"size": SQUARE}),
        ("EfficientNet", {"size": SQUARE}),
    ],
)
def test_the_networks_input_is_the_processors(name, settings, cat):
    processor = getattr(t, f"{name}ImageProcessor")(**settings)
    preparation, expected = imitation_of(processor), processor(cat, return_tensors="pt")
    (pixels,) = view_of(ImageFrame(cat.copy()), preparation).windows
    given = Input(preparation)(torch.from_numpy(pixels)[None])
    levels = (given["pixel_values"] - expected["pixel_values"]).abs() * 255 * min(preparation.std)
    assert levels.max() < (0.01 if name == "RfDetr" else 2.1) and levels.mean() < 0.1
    assert settings is not PADDED or given["pixel_mask"].equal(expected["pixel_mask"])


def test_a_processor_that_does_something_else_is_refused():
    class Mirroring(t.ViTImageProcessor):
        def resize(self, image, *arguments, **options):
            return super().resize(image.flip(-1), *arguments, **options)

    with pytest.raises(ValueError, match="does more than"):
        imitation_of(Mirroring(size=SQUARE))


@given(
    st.integers(200, 3000), st.integers(200, 3000), st.sampled_from([(800, 1333), (640, 640), (512, None)])
)
def test_sizes_are_rounded_as_in_transformers(width, height, limits):
    short, long = limits
    expected = get_size_with_aspect_ratio((height, width), short, long)
    assert Preparation(short=short, long=long).resized((width, height)) == expected[::-1]


def test_boxes_on_a_padded_or_shrunken_picture_are_scaled_to_the_picture(cat):
    t.RTDetrImageProcessor(**PADDED).save_pretrained(save("model", d_fine))
    finder = BoxFinder(find_checkpoint("model").spec, Request("model"))

    def box_around_the_picture(pixels):
        rows, columns = np.nonzero(pixels.max(2) > 0)
        return np.array([[0, 0, columns.max() + 1, rows.max() + 1]]) / 96 / 2, np.eye(1, 80)

    finder.network = box_around_the_picture
    for shrink in (1, 3):
        assert [each.box for each in finder.find(ImageFrame(cat.copy()), shrink)] == [(0, 0, 225.5, 150)]
