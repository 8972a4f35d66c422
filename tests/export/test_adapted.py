"""Models of transformers in ONNX Runtime, against the predictors that the commands run."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from cvtool.backends.onnx_network import OnnxNetwork
from cvtool.errors import UsageError
from cvtool.export import adapted
from cvtool.export.onnx_file import onnx_file
from cvtool.export.ports import IMAGE
from cvtool.models.adapter.preparation import Preparation
from cvtool.models.stages import Stage, StagedNetwork
from cvtool.predict import tasks
from cvtool.predict.adapter import queries
from cvtool.predict.request import Request
from tests.adapter import checkpoints as families
from tests.export.comparing import assert_same_labels, assert_same_objects, assert_same_scenes, compared
from tests.export.samples import SIZE, compiled, photo

# Pillow resizes for these predictors. At these sizes it rounds as ONNX Runtime does.
SIZES = [(192, 96), (96, 48)]


def request_for(family, **options):
    return Request(str(families.save("model", family)), **options)


@pytest.mark.parametrize(
    ("family", "predictor"),
    [(families.d_fine, tasks.detector), (families.rf_detr_seg, tasks.instance_predictor)],
)
def test_detectors(family, predictor):
    assert_same_objects(compared(request_for(family, threshold=0.85), predictor, sizes=SIZES))


def test_eomt(monkeypatch):
    for module in (queries, adapted):  # random masks overlap too much for any to survive
        monkeypatch.setattr(module, "LEAST_KEPT", 0.15)
    request = request_for(families.eomt, threshold=0.3)
    assert_same_scenes(
        compared(request, lambda request: tasks.segmenter(request, panoptic=True), sizes=SIZES)
    )


def test_upernet():
    assert_same_labels(
        compared(request_for(families.upernet), tasks.segmenter, sizes=[(256, 128), (128, 64)])
    )


def test_a_classifier():
    for results, record in compared(request_for(families.classifier), tasks.classifier, sizes=SIZES):
        ours = [results["probabilities"][label.class_id] for label in record.labels]
        np.testing.assert_allclose(ours, [label.score for label in record.labels], atol=0.005)


@pytest.mark.parametrize(
    ("family", "why"), [(families.yolos, "fixed size"), (families.mask2former, "not load")]
)
def test_what_would_not_work_is_refused(family, why):
    with pytest.raises(UsageError, match=why):
        onnx_file(request_for(family))


@pytest.mark.parametrize(
    "settings",
    [
        {"short": 64},
        {"short": 60, "long": 90, "multiple": 32},
        {"size": (90, 70), "fits_inside": True, "multiple": -16},
    ],
)
def test_pictures_get_the_processors_sizes(settings):
    preparation = Preparation(**settings, pad=(96, 96))
    in_graph = compiled(lambda size: adapted._resized_size(preparation, size), SIZE)
    for size in np.random.default_rng(0).integers(1, 200, (1000, 2)):
        assert tuple(in_graph(size))[::-1] == preparation.resized(tuple(size[::-1].tolist()))


def test_our_translations_equal_torch():
    class Resampling(Stage):
        free_axes = {0: (1, 2)}

        def forward(self, pixels):
            planes = pixels.permute(0, 3, 1, 2).float()
            pooled = functional.adaptive_avg_pool2d(planes, (3, 6))
            return (pooled + functional.interpolate(planes, (3, 6), mode="bicubic", antialias=True),)

    network = StagedNetwork([Resampling()], (torch.zeros(1, 12, 12, 3, dtype=torch.uint8),))
    recipe = SimpleNamespace(build=lambda: network, weights=SimpleNamespace(name="test"))
    in_graph = compiled(lambda image: OnnxNetwork(recipe)(image)[0], IMAGE)
    for pixels in map(photo, [(16, 16), (4, 23)]):
        (expected,) = Resampling()(torch.from_numpy(pixels)[None])
        np.testing.assert_allclose(in_graph(pixels), expected[0], atol=1e-3)
