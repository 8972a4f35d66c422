"""The video networks against transformers, in both directions."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from cvtool.errors import CvtoolError
from cvtool.export.transformers_folder import for_transformers
from cvtool.models.trainable import Blueprint
from cvtool.models.video.blocks import attend
from cvtool.models.video.inflation import reweighted
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.training.settings import Settings
from cvtool.training.video.masks import hide, token_indices
from cvtool.training.video.start import VideoStart
from tests.video.samples import normalised, save_videomae

CLIPS = torch.randint(
    0, 256, (3, 4, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
)


def ours(name):
    checkpoint = find_checkpoint(name)
    return Blueprint(**checkpoint.spec.blueprint).load(checkpoint.folder(), checkpoint.spec.size)


def exported(name, kind, **options):
    Path("exported").mkdir()
    for file, content in for_transformers(find_checkpoint(name)).items():
        Path("exported", file).write_bytes(content)
    model, report = getattr(transformers, kind).from_pretrained(
        "exported", output_loading_info=True, **options
    )
    assert not any(report.values())
    return model


def random_masks():
    return torch.stack([hide("random", 0.6, clip, torch.zeros(2, 4, 4)) for clip in CLIPS])


@pytest.mark.parametrize(
    "settings",
    [{"use_mean_pooling": False}, {"use_mean_pooling": True, "norm_pix_loss": False, "qv_bias": False}],
)
def test_loss_and_gradient_equal_transformers(settings):
    theirs, masks = save_videomae("saved", **settings), random_masks()
    model, clips = ours("saved"), CLIPS.clone()
    clips[0, :2, :8, :8] = 200  # a flat patch has no spread
    expected = theirs(normalised(clips), masks.flatten(1)).loss
    loss = model.loss(clips, *token_indices(masks))
    assert loss.item() == pytest.approx(expected.item(), abs=1e-4)

    (loss + expected).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    kernel = theirs.videomae.embeddings.patch_embeddings.projection.weight.grad
    torch.testing.assert_close(
        model.encoder.embed.weight.grad, kernel.movedim(1, -1).flatten(1), atol=1e-4, rtol=0
    )
    again = exported("saved", "VideoMAEForPreTraining")(normalised(clips), masks.flatten(1)).loss
    assert again.item() == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize("mean_pooling", [True, False])
def test_classifier_equals_transformers(mean_pooling):
    kind = "VideoMAEForVideoClassification"
    expected = save_videomae("saved", kind, use_mean_pooling=mean_pooling, num_labels=3)(
        normalised(CLIPS)
    ).logits
    torch.testing.assert_close(ours("saved")(CLIPS)[0], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(exported("saved", kind)(normalised(CLIPS)).logits, expected)


def test_hidden_pixels_never_reach_the_prediction_and_visible_ones_are_kept():
    save_videomae("saved")
    model, masks = ours("saved"), random_masks()
    is_hidden = masks.repeat_interleave(2, 1).repeat_interleave(8, 2).repeat_interleave(8, 3)
    indices = token_indices(masks)
    assert model(CLIPS, *indices).equal(model(CLIPS * ~is_hidden[..., None], *indices))
    filled = model.reconstruct(CLIPS, *indices)
    assert filled[~is_hidden].equal(CLIPS[~is_hidden]) and not filled[is_hidden].equal(CLIPS[is_hidden])


@pytest.mark.parametrize(("setting", "value"), [("hidden_act", "relu"), ("num_hidden_layers", 3)])
def test_a_checkpoint_that_does_not_fit_is_refused(setting, value):
    save_videomae("saved")
    config = Path("saved/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {setting: value}))
    with pytest.raises(CvtoolError, match="config"):
        ours("saved")


@torch.no_grad()
def test_a_still_clip_looks_to_the_inflated_encoder_as_its_picture_does_to_dinov2(cat, astronaut):
    checkpoint = find_checkpoint("videomae-small")
    spec = checkpoint.spec
    spec.options["frames"] = 8
    encoder = Blueprint(**spec.blueprint).load(checkpoint.folder(), 128).encoder
    encoder.embed.weight.data = reweighted(encoder.embed.weight.data, 1, 3)
    clips = torch.tensor(np.array([[picture.resize((128, 128))] * 8 for picture in (cat, astronaut)]))
    pictures = normalised([picture.resize((112, 112)) for picture in (cat, astronaut)])
    expected = transformers.Dinov2Model.from_pretrained(checkpoint.folder())(pictures).pooler_output
    likeness = torch.cosine_similarity(encoder(clips)[0][:, None], expected, dim=2)
    assert likeness.diagonal().min() > 0.9 and likeness[0, 1] < 0.3


def test_a_model_from_image_weights_exports_with_the_same_loss():
    start = VideoStart.of(Settings(task="pretrain", model="videomae-tiny", frames=4, size=32), {})
    model, masks = start.model(start.spec), torch.arange(24).view(3, 8) % 4 != 1
    Path("run").mkdir()
    Path("run/model.json").write_bytes(msgspec.json.encode(start.spec))
    save_file({name: each.contiguous() for name, each in model.state_dict().items()}, "run/model.safetensors")
    theirs = exported("run", "AutoModelForPreTraining", trust_remote_code=True)
    expected = pytest.approx(theirs(normalised(CLIPS), masks).loss.item(), abs=1e-4)
    assert model.loss(CLIPS, *token_indices(masks)).item() == expected
    assert ours("exported").loss(CLIPS, *token_indices(masks)).item() == expected


def test_attention_in_bf16_equals_torchs():
    parts = torch.randn(3, 2, 2, 50, 64, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(*parts)
    torch.testing.assert_close(attend(*parts.bfloat16()).float(), expected, atol=0.03, rtol=0)
