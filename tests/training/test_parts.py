"""The pieces of training and dense prediction, against known answers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec import structs
from PIL import Image
from scipy import ndimage

from cvtool.errors import CvtoolError
from cvtool.media.image import ImageFrame
from cvtool.models.trainable import Blueprint
from cvtool.predict.pieces import separate
from cvtool.predict.tiling import bands_of, run_tiled
from cvtool.predict.upsampling import Band
from cvtool.records import Record
from cvtool.training.boundary import between_objects
from cvtool.training.data import read_data
from cvtool.training.decoded import Decoded
from cvtool.training.freezing import Freezing, choose_freezing, set_training_mode
from cvtool.training.probe import held_out_recalls, skill
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from tests.training import samples


def build(architecture, encoder="resnet18", **options):
    torch.manual_seed(0)
    return Blueprint(architecture, encoder, options, (0.5,) * 3, (0.25,) * 3, outputs=3).build()


ENCODERS = {
    "resnet18": {},
    "efficientnet_b0": {},
    "convnext_atto": {},
    "vit_tiny_patch16_224": {"img_size": 96, "depth": 4},
    "swin_tiny_patch4_window7_224": {"img_size": 96, "depths": (1, 1, 1, 1)},
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    ("architecture", "shape"),
    [("classifier", ()), ("unet", (48, 48)), ("deeplabv3plus", (24, 24)), ("boundary", (96, 96))],
)
def test_any_network_trains_on_any_encoder_at_batch_size_one(architecture, shape, encoder):
    model = build(architecture, encoder, **ENCODERS[encoder])
    set_training_mode(model, Freezing(1, 1, False, ""))
    (logits,) = model(torch.randint(255, (1, 96, 96, 3), dtype=torch.uint8))
    assert logits.shape == (1, 3, *shape)
    logits.square().sum().backward()
    learning = {name: parameter.grad is not None for name, parameter in model.named_parameters()}
    assert all(learns for name, learns in learning.items() if not name.startswith("encoder."))
    assert {learns for name, learns in learning.items() if name.startswith("encoder.")} == {True, False}


@pytest.mark.parametrize(
    ("images", "similarity", "trained", "rate"),
    [
        (300, 0.9, ["layer4"], 0.1),
        (300, 0.3, ["layer2", "layer3", "layer4"], 0.6),
        (20_000, 0.9, None, 0.1),
        (20_000, 0.3, None, 0.6),
    ],
)
def test_the_four_strategies_freeze_weights_and_statistics(images, similarity, trained, rate):
    model = build("unet")
    freezing = choose_freezing("auto", model, images, similarity)
    set_training_mode(model, freezing)
    before = {name: tensor.clone() for name, tensor in model.encoder.network.state_dict().items()}
    model(torch.randint(255, (2, 64, 64, 3), dtype=torch.uint8))[0].square().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    changed = {
        name.split(".")[0]
        for name, now in model.encoder.network.state_dict().items()
        if not now.equal(before[name])
    }
    assert (
        changed == set(trained or {name.split(".")[0] for name in before}) and freezing.encoder_rate == rate
    )


def test_the_probe_tells_informative_features_from_noise():
    torch.manual_seed(0)
    labels, noise, is_held_out = torch.arange(600) % 4, torch.randn(600, 50), torch.arange(600) >= 400
    informative = noise + 8 * torch.eye(50)[labels]
    assert skill(*held_out_recalls(informative, labels, is_held_out)) > 0.95
    assert skill(*held_out_recalls(noise, labels, is_held_out)) < 0.15


def test_a_new_head_keeps_the_rows_of_known_classes():
    start = Start.of(Settings(task="classify"), {0: "unheard of", 1: "Bee"})
    head = start.model(start.spec).head
    published = Blueprint(**structs.replace(start.spec, architecture="timm").blueprint).build(
        start.checkpoint.folder()
    )
    assert head.weight[1].equal(published.encoder.network.classifier.weight[309]) and not head.weight[0].any()


def test_images_past_the_memory_budget_are_decoded_again():
    decodes = []

    def decode(record):
        decodes.append(record.frame)
        return (torch.full((100,), record.frame, dtype=torch.uint8),)

    images = Decoded([Record(path="x", frame=number) for number in range(4)], decode, threads=1, budget=250)
    assert [int(images[number][0][0]) for number in range(4)] == [0, 1, 2, 3]
    assert decodes == [0, 1, 2, 3, 2, 3]


@given(st.integers(1, 2600), st.integers(1, 80), st.booleans(), st.sampled_from([None, 96, 518]))
def test_tiles_put_every_pixel_back_in_its_place(long, short, tall, fixed_side):
    pixels = np.random.default_rng(0).integers(
        0, 255, (long, short, 3) if tall else (short, long, 3), np.uint8
    )

    def network(tile):
        assert max(tile.shape) <= 1024 and (
            tile.shape[:2] == (fixed_side,) * 2 if fixed_side else tile.shape[0] % 16 == 0
        )
        return (tile[::2, ::2].transpose(2, 0, 1).astype(np.float32),)

    logits = np.concatenate([strip for strip, _, _ in run_tiled(network, pixels, fixed_side)], 1)
    expected = pixels[::2, ::2].transpose(2, 0, 1)
    np.testing.assert_allclose(logits[:, : expected.shape[1], : expected.shape[2]], expected, atol=0.01)


@pytest.mark.parametrize("shape", [(9, 3000, 3), (3000, 9, 3)])
def test_tiles_that_disagree_fade_into_each_other(shape):
    answers = iter([0, 1, 0, 1])
    strips = run_tiled(
        lambda tile: (np.full((1, *tile.shape[:2]), next(answers), np.float32),), np.zeros(shape, np.uint8)
    )
    logits = np.concatenate([strip for strip, _, _ in strips], 1)[0]
    assert np.ptp(logits) == pytest.approx(1) and np.abs(np.gradient(logits)).max() < 0.02


@pytest.mark.parametrize("short_side", [None, 96, 224])
def test_bands_join_into_what_one_enlargement_gives(short_side):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (640, 160, 3), np.uint8))
    frame = ImageFrame(picture)
    bands = list(bands_of(frame, lambda tile: (tile[None, ::4, ::4, 0].astype(np.float32),), short_side, 96))
    coarse = frame.pixels(short_side and (short_side, 4 * short_side))[::4, ::4, 0].astype(np.float32)
    expected = Image.fromarray(coarse).resize(picture.size, Image.Resampling.BILINEAR)
    joined = np.concatenate([band.full_size(band.values[0]) for band in bands])
    assert len(bands) > 3
    np.testing.assert_allclose(joined[:-4, :-4], np.asarray(expected)[:-4, :-4], atol=0.05)


@given(st.integers(9, 40), st.integers(7, 40))
def test_winners_are_the_highest_of_the_enlarged_outputs(width, height):
    values = ndimage.gaussian_filter(np.random.default_rng(width).normal(size=(4, 8, 10)), (0, 1, 1)).astype(
        np.float32
    )
    band = Band(values, (0, 0.5, 9, 7.5), (width, height))
    enlarged = np.stack([band.full_size(plane) for plane in values[:3]])
    chosen = np.take_along_axis(enlarged, band.winners(3)[None].astype(int), 0)[0]
    np.testing.assert_allclose(chosen, enlarged.max(0), atol=1e-5)


def test_large_images_past_the_budget_are_kept_on_disk():
    images = [torch.randint(255, (3, 2000, 1500), dtype=torch.uint8), torch.arange(7, dtype=torch.int16)]
    decodes = iter([tuple(images)] * 2)
    decoded = Decoded([Record(path="x")] * 2, lambda record: next(decodes), threads=2, budget=0)
    assert all(
        found.equal(given) for index in (1, 0) for found, given in zip(decoded[index], images, strict=True)
    )


def test_a_separate_validation_set_must_have_the_same_classes():
    samples.stripes_and_spots("train", 2), samples.stripes_and_spots("other", 1)
    Path("other/spots").rename("other/Spots")
    data = read_data("train", Settings(task="classify", val="other"))
    assert (len(data.train), [record.labels[0].label for record in data.val]) == (4, ["spots", "stripes"])
    Path("other/Spots").rename("other/dots")
    with pytest.raises(CvtoolError, match="no class dots"):
        read_data("train", Settings(task="classify", val="other"))


@given(arrays(np.int32, (7, 8), elements=st.integers(-1, 3)))
def test_a_boundary_is_where_two_objects_are_within_reach(ids):
    expected = ndimage.generic_filter(ids, lambda near: len(set(near[near > 0])) > 1, 5, mode="nearest")
    assert (between_objects(torch.from_numpy(ids)[None])[0].numpy() == expected).all()


@given(arrays(bool, (9, 9)), arrays(bool, (9, 9)), st.integers(0, 6))
def test_separating_gives_every_foreground_pixel_to_one_connected_object(foreground, boundary, least_area):
    ids = separate(foreground, boundary, least_area)
    assert ((ids > 0) == foreground).all()
    assert all(ndimage.label(ids == number)[1] == 1 for number in range(1, ids.max() + 1))


def test_cores_grow_back_evenly_over_the_boundary():
    boundary = np.array([[0, 0, 1, 1, 1, 1, 0, 0]], bool)
    assert separate(np.ones((1, 8), bool), boundary, 0).tolist() == [[1, 1, 1, 1, 2, 2, 2, 2]]
