"""Our DETR against transformers', on both back ends."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.ops import box_convert

import cvtool as api
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Recipe, load_network
from cvtool.errors import CvtoolError
from cvtool.models.detr.checkpoint import load_detr
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.coco import COCO_CLASSES
from cvtool.predict.request import Request
from cvtool.predict.tasks import detector
from tests.support import cvtool, save_random_detr

USED = list(COCO_CLASSES)


def oracle(folder, pixels):
    model = transformers.DetrForObjectDetection.from_pretrained(folder).eval()
    inputs = transformers.DetrImageProcessor(do_resize=False)(pixels, return_tensors="pt")
    with torch.no_grad():
        outputs = model(**inputs)
    return outputs.logits[0], outputs.pred_boxes[0]


def network(precision, batch_size=1):
    options = {"blueprint": None, "slots": USED, "extra": None}
    recipe = Recipe("cvtool.models.detr.checkpoint:load_detector", find_checkpoint("detr-resnet-50"), options)
    return load_network(recipe, Hardware("cpu", precision, 2, batch_size))


@pytest.fixture(scope="module")
def published(cat):
    logits, boxes = oracle(find_checkpoint("detr-resnet-50").folder(), np.array(cat))
    scores, best = logits.softmax(-1)[:, USED].max(-1)
    return box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1).numpy(), scores.numpy(), best.numpy()


@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_published_weights_in_fp32_equal_transformers(cat, published, backend, monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", backend)
    for ours, theirs in zip(network("fp32")(np.array(cat)), published, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_embed_gives_the_mean_of_the_backbones_last_map(astronaut, monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")  # spares the compilation
    pixels = np.array(astronaut.resize((96, 96)))
    backbone = transformers.DetrForObjectDetection.from_pretrained(save_random_detr("model")).model.backbone
    inputs = transformers.DetrImageProcessor(do_resize=False)(pixels, return_tensors="pt")
    expected = backbone.eval()(**inputs)[-1][0][0].mean((1, 2)).detach()
    ours = api.load("embed", "model", size=96, precision="fp32").predict(pixels).embedding
    np.testing.assert_allclose(ours, expected, atol=1e-3, rtol=1e-3)


def test_reduced_precision_leaves_boxes_in_fp32(cat, published):
    boxes, scores, _ = network("auto")(np.array(cat))
    best = published[1].argmax()
    assert np.abs(boxes[best] - published[0][best]).max() * cat.width < 1.5
    assert abs(scores[best] - published[1][best]) < 0.01
    widths = boxes[(boxes > 0).all(1) & (boxes < 1).all(1)] @ [-1, 0, 1, 0]
    assert np.abs(torch.tensor(widths).bfloat16().double().numpy() - widths).max() > 1e-4


def test_a_batch_in_torch_equals_one_at_a_time(cat, astronaut, monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")
    pictures = [
        np.array(photo.resize(size)) for size in [(96, 64), (64, 96), (96, 64)] for photo in (cat, astronaut)
    ]
    run = network("fp32", batch_size=4)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(run, pictures))
    for picture, (boxes, _, _) in zip(pictures, together, strict=True):
        np.testing.assert_allclose(boxes, run(picture)[0], atol=1e-4)


@pytest.mark.parametrize(("backbone", "dilation"), [("resnet101", False), ("resnet50", True)])
def test_other_layouts_equal_transformers(cat, backbone, dilation):
    folder = save_random_detr("model", backbone, dilation)
    pixels = np.array(cat.resize((101, 75)))
    with torch.no_grad():
        ours = load_detr(folder)(torch.from_numpy(pixels)[None])
    for mine, theirs in zip(ours, oracle(folder, pixels), strict=True):
        torch.testing.assert_close(mine[0], theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("problem", ["missing", "unexpected", "wrong shape"])
def test_weights_load_strictly(problem):
    file = save_random_detr("model") / "model.safetensors"
    weights = load_file(file)
    bias = weights.pop("class_labels_classifier.bias")
    weights |= {
        "missing": {},
        "unexpected": {"class_labels_classifier.bias": bias, "extra": bias.clone()},
        "wrong shape": {"class_labels_classifier.bias": bias[1:]},
    }[problem]
    save_file(weights, file)
    with pytest.raises(CvtoolError, match=problem):
        load_detr(file.parent)


def test_pickled_code_is_not_run():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    folder = save_random_detr("model")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    Path("a.jpg").touch()
    assert "holds code" in cvtool("detect", "a.jpg", "-m", folder, status=1).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "size", [(640, 480), (427, 640), (500, 500), (640, 200), (333, 1000), (4032, 3024), (1, 1)]
)
def test_pictures_are_sized_as_transformers_sizes_them(size):
    detr = detector(Request("detr-resnet-50"))
    detr.load(Hardware.choose())
    expected = transformers.DetrImageProcessor()(
        torch.zeros(3, *size[::-1]), input_data_format="channels_first"
    )
    assert detr.input_size(size) == tuple(expected["pixel_values"][0].shape[:0:-1])


def test_padding_in_a_batch_changes_no_result():
    transformer = load_detr(save_random_detr("model")).transformer
    maps = [torch.randn(512, *size) for size in [(3, 4), (5, 2), (1, 1)]]
    for with_gradients in (True, False):
        with torch.set_grad_enabled(with_gradients):
            together = transformer.of_mixed_sizes(maps, [(0, 0)] * 3).objects[-1]
        for objects, alone in zip(together, maps, strict=True):
            torch.testing.assert_close(objects, transformer(alone[None]).objects[-1][0], atol=1e-4, rtol=0)


def test_attention_equals_transformers(cat):
    folder, pixels = save_random_detr("model"), np.array(cat.resize((128, 96)))
    model = transformers.DetrForObjectDetection.from_pretrained(folder, attn_implementation="eager").eval()
    inputs = transformers.DetrImageProcessor(do_resize=False)(pixels, return_tensors="pt")
    with torch.no_grad():
        theirs = model(**inputs, output_attentions=True).cross_attentions[-1].mean(1)
        trunk, detections = load_detr(folder).stages(extra="attention")
        ours = detections(*trunk(torch.from_numpy(pixels)[None]))[-1]
    torch.testing.assert_close(ours, theirs.view(1, 7, 3, 4), atol=1e-4, rtol=0)


def test_attention_pictures_are_hot_at_their_own_object(cat, astronaut):
    both = Image.new("RGB", (900, 300), "grey")
    both.paste(cat.resize((300, 200)), (0, 50))
    both.paste(astronaut.resize((300, 300)), (600, 0))
    Path("in").mkdir()
    both.save("in/both.png")
    arguments = ("detect", "in", "--size", 400, "--classes", "cat,person", "--attention", "in/looks")
    (record,) = cvtool(*arguments).records
    assert sorted(found["label"] for found in record["objects"]) == ["cat", "person"]
    for number, found in enumerate(record["objects"], 1):
        drawn = np.array(Image.open(f"in/looks/both_{number}_{found['label']}.jpg")).astype(int)
        heat = (abs(drawn - np.array(both) // 2).sum(2) > 60).sum(0)
        left, right = heat[:450].sum(), heat[450:].sum()
        assert left > 3 * right if found["label"] == "cat" else right > 3 * left
    assert "--overwrite" in cvtool(*arguments, status=1).stderr
    assert len(cvtool(*arguments, "--overwrite").records) == 1  # its own pictures are no input
