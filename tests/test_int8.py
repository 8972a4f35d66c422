"""int8: its arithmetic, the rewriting of graphs, the ranges that ship, and when it is chosen."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import openvino
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from timm.models.resnet import Bottleneck, downsample_conv
from torch import nn

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Recipe, load_network
from cvtool.backends.openvino_conversion import convert_stages
from cvtool.backends.openvino_int8 import quantise
from cvtool.backends.openvino_rounding import rounded_weights, scale_for
from cvtool.backends.ranges import Ranges, weights_checksum
from cvtool.backends.torch_calibration import recording_ranges
from cvtool.errors import CvtoolError, UsageError
from cvtool.models.folding import fold_batch_norms
from cvtool.models.layers import Normalize
from cvtool.models.stages import Stage, StagedNetwork
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.coco import COCO_CLASSES
from tests.support import cvtool

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="int8 is chosen on x86 only")

DETR_OPTIONS = {"blueprint": None, "slots": list(COCO_CLASSES), "extra": None}


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([(), (1, 1), (3, 3)]), st.floats(-2, 2))
def test_weights_cannot_saturate_and_are_exact_for_the_mean_input(seed, inputs, taps, offset):
    rng = np.random.default_rng(seed)
    weights, (low, mean, high) = (
        rng.normal(offset, 1, (5, inputs, *taps)),
        np.sort(rng.normal(size=(3, inputs)), 0),
    )
    scale = scale_for(low - 3, high, mean)
    assert (scale.low <= low - 3 + 1e-9).all() and (scale.low + 255 * scale.step >= high - 1e-9).all()

    integers, steps, bias = rounded_weights(weights, scale)
    wide = integers.astype(int)
    assert np.abs(wide[:, 0:-1:2] + wide[:, 1::2]).max(initial=0) * 255 < 2**15
    by_input = [each.reshape(5, inputs, -1).sum(2) for each in (wide * steps, weights)]
    np.testing.assert_allclose(by_input[0] @ ((mean - scale.low) / scale.step) + bias, by_input[1] @ mean)


class Miniature(Stage):
    """One of each kind of layer that is treated apart."""

    free_axes = {0: (1, 2)}

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.maps = nn.Sequential(
            Normalize(),
            *(nn.Conv2d(3, 32, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
            Bottleneck(32, 32, downsample=downsample_conv(32, 128, 1)),
            Bottleneck(128, 32, 2, downsample_conv(128, 128, 1, 2)),
            Bottleneck(128, 32),
            *(nn.Conv2d(128, 64, 1), nn.LeakyReLU(0.3), nn.Conv2d(64, 64, 3, padding=1)),
        )
        self.widen, self.mix, self.norm = nn.Linear(64, 640), nn.Linear(640, 640), nn.LayerNorm(640)
        self.mlp = nn.Sequential(nn.Linear(640, 640), nn.GELU(), nn.Linear(640, 640))

    def forward(self, pixels):
        maps = self.maps(pixels)
        tokens = self.widen(maps.permute(0, 2, 3, 1).flatten(1, 2))
        mixed = self.mix(tokens)
        return maps, mixed, self.mlp(self.norm(tokens + mixed))


def miniature(folder=None):
    example = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    return StagedNetwork([Miniature()], (example,)).eval().requires_grad_(False)


def batch_of(photo):
    return torch.from_numpy(np.array(photo))[None]


def error(ours, exact):
    """Relative to how much each channel varies, since random layers give mostly their biases."""
    axes = (0, 2, 3) if exact.ndim == 4 else (0, 1)
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact - exact.mean(axes, keepdims=True))


@pytest.fixture(scope="module")
def layers(cat, astronaut):
    (stage,) = miniature().stages
    with recording_ranges([stage]) as recorded:
        for photo in (cat, astronaut):
            stage(batch_of(photo.resize((160, 128))))
    return recorded


@pytest.mark.parametrize("has_vnni", [True, False])
def test_a_rewritten_network_runs_in_int8_and_stays_close_to_torch(layers, cat, has_vnni):
    network, picture = miniature(), batch_of(cat.resize((141, 99)))
    expected = network.stages[0](picture)
    fold_batch_norms(network)
    ((model, _),) = convert_stages(network)
    quantise(model, "Miniature", layers, has_vnni)
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for ours, exact in zip(compiled(picture.numpy()).to_tuple(), expected, strict=True):
        assert error(ours, exact.numpy()) < 0.08
    steps = [step.get_rt_info() for step in compiled.get_runtime_model().get_ordered_ops()]
    products = [
        step for step in steps if step["layerType"].astype(str).startswith(("Conv", "FullyConnected"))
    ]
    in_int8 = sum(step["runtimePrecision"].astype(str) == "u8" for step in products)
    # Not those that read the pooled map or are joined to one that does, nor two of the linear layers.
    assert in_int8 == (12 if has_vnni else 13)


SATURATING = """
import numpy as np, openvino
from openvino import opset13 as ops
from cvtool.backends.openvino_int8 import quantise

maps = ops.parameter([1, 32, 8, 8], np.float32)
layer = ops.convolution(ops.relu(maps), np.ones((32, 32, 3, 3), np.float32), [1, 1], [0, 0], [0, 0], [1, 1])
layer.set_friendly_name("ones")
model = openvino.Model([layer.output(0)], [maps])
quantise(model, "S", {"S.ones": np.repeat([[0.0], [1.0], [0.5]], 32, 1)}, has_vnni=False)
print(openvino.compile_model(model, "CPU")(np.ones((1, 32, 8, 8), np.float32))[0].mean())
"""


def test_the_largest_weights_and_inputs_do_not_saturate_with_avx2_only():
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}
    total = subprocess.check_output([sys.executable, "-c", SATURATING], env=os.environ | limits)
    assert float(total) == pytest.approx(32 * 9, rel=0.01)


def test_int8_is_chosen_only_with_fitting_ranges_that_are_known_to_be_good(layers, cat, monkeypatch):
    monkeypatch.setenv("CVTOOL_CACHE", "cache")
    Path("run").mkdir()
    Path("run/model.safetensors").write_bytes(b"weights")
    Path("run/config.json").write_text("{}")
    ranges, file = Ranges(layers, weights_checksum(Path("run"))), Path("run/ranges.npz")

    def result(precision):
        recipe = Recipe(f"{__name__}:miniature", find_checkpoint("run"))
        return load_network(recipe, Hardware("cpu", precision, 1))(np.array(cat.resize((64, 48))))[
            0
        ].tobytes()

    usual = result("auto")
    with pytest.raises(UsageError, match="run has no calibration ranges"):
        result("int8")
    file.write_bytes(ranges.to_bytes())
    assert result("auto") == usual != (quantised := result("int8"))
    file.write_bytes(replace(ranges, is_default=True).to_bytes())
    assert result("auto") == quantised

    for unfit in (b"", ranges.to_bytes()[:-900], Ranges(layers, "other", is_default=True).to_bytes()):
        file.write_bytes(unfit)
        with pytest.raises(CvtoolError, match="is damaged or was made for other weights"):
            result("int8")
    assert result("auto") == usual

    monkeypatch.setenv("CVTOOL_BACKEND", "torch")
    with pytest.raises(UsageError, match="needs OpenVINO and --device cpu"):
        result("int8")


def test_training_has_no_int8():
    assert "int8" in cvtool("finetune", "classify", ".", "-o", "run", "--precision", "int8", status=2).stderr


@pytest.mark.parametrize(
    ("name", "loader", "options"),
    [
        ("detr-resnet-50", "detr.checkpoint:load_detector", DETR_OPTIONS),
        ("sam2.1-hiera-tiny", "sam.checkpoint:load_image_encoder", {}),
    ],
)
def test_the_ranges_that_ship_fit_the_published_weights_and_name_their_layers(name, loader, options):
    checkpoint = find_checkpoint(name)
    ranges = Ranges.fitting(checkpoint.ranges_file.read_bytes(), checkpoint.folder())
    stage = Recipe(f"cvtool.models.{loader}", checkpoint, options).build().stages[0]
    modules = {f"{type(stage).__name__}.{path}" for path, _ in stage.named_modules()}
    assert ranges.is_default and set(ranges.layers) - modules == set()


def detr(precision, threads, streams):
    recipe = Recipe(
        "cvtool.models.detr.checkpoint:load_detector", find_checkpoint("detr-resnet-50"), DETR_OPTIONS
    )
    return load_network(recipe, Hardware("cpu", precision, threads, streams))


def test_detr_keeps_to_fp32_on_odd_pictures_and_ignores_order_and_threads(cat):
    photos = [
        cat,
        ImageEnhance.Brightness(cat).enhance(0.15),
        ImageEnhance.Color(cat).enhance(4),
        cat.convert("L").convert("RGB"),
        *(Image.new("RGB", (200, 150), colour) for colour in ("black", "white")),
    ]
    pictures = [np.array(photo) for photo in photos]
    one_by_one = list(map(detr("auto", 1, 1), pictures))
    for (boxes, scores, _), exact in zip(one_by_one, map(detr("fp32", 2, 1), pictures), strict=True):
        if exact[1][best := exact[1].argmax()] > 0.9:
            assert np.abs(boxes - exact[0])[best].max() < 0.02 and abs(scores - exact[1])[best] < 0.03
        else:
            assert scores.max() < 0.9

    for streams in (1, 2):
        with ThreadPoolExecutor(3) as pool:
            together = list(pool.map(detr("auto", 2, streams), pictures[::-1]))[::-1]
        for ours, alone in zip(together, one_by_one, strict=True):
            np.testing.assert_allclose(ours[0], alone[0], atol=1e-3)
            np.testing.assert_allclose(ours[1], alone[1], atol=0.01)
