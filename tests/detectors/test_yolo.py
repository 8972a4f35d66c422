"""YOLOv3 against OpenCV's Darknet reader, and its suppression, anchors and loss."""

import json
import math
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from torchvision.ops import batched_nms, box_convert

import cvtool as api
from cvtool.models.boxes import ABSENT
from cvtool.models.trainable import Blueprint
from cvtool.models.yolo.darknet import read_darknet
from cvtool.models.yolo.loss import yolo_loss
from cvtool.models.yolo.network import STRIDES, Decode
from cvtool.predict.darknet import darknet_spec
from cvtool.predict.suppression import suppress_overlaps
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from cvtool.training.yolo import fit_anchors
from tests.support import cvtool

ANCHORS = [[5, 7], [9, 15], [17, 12], [15, 30], [31, 22], [30, 60], [58, 45], [70, 80], [90, 85]]
SIDE, NAMES = 96, ["nut", "bolt"]


def darknet_files(folder, classes):
    """YOLOv3's layers as the paper lists them, with random weights in the order of Darknet's format."""
    rng, numbers, sections = np.random.default_rng(0), [], [f"[net]\nwidth={SIDE}\nheight={SIDE}\nchannels=3"]

    def conv(inputs, filters, size, stride=1, gain=1.0, is_head=False):
        norm = "activation=linear" if is_head else "batch_normalize=1\nactivation=leaky"
        sections.append(f"[convolutional]\nfilters={filters}\nsize={size}\nstride={stride}\npad=1\n{norm}")
        ranges = [(-0.2, 0.2)] + [(0.8, 1.2), (-0.2, 0.2), (0.8, 1.2)] * (not is_head)
        numbers.extend(rng.uniform(*each, filters) for each in ranges)
        reach = gain * (6 / inputs / size**2) ** 0.5
        numbers.append((rng.random(filters * inputs * size**2, np.float32) * 2 - 1) * reach)

    conv(3, 32, 3)
    for width, repeats in zip((64, 128, 256, 512, 1024), (1, 2, 8, 8, 4), strict=True):
        conv(width // 2, width, 3, 2)
        for _ in range(repeats):
            conv(width, width // 2, 1)
            conv(width // 2, width, 3, gain=0.1)
            sections.append("[shortcut]\nfrom=-3\nactivation=linear")
    for width, skip, mask in ((512, None, "6,7,8"), (256, 61, "3,4,5"), (128, 36, "0,1,2")):
        if skip:
            sections.append("[route]\nlayers=-4")
            conv(2 * width, width, 1)
            sections += ["[upsample]\nstride=2", f"[route]\nlayers=-1,{skip}"]
        for inputs in (3 * width if skip else 2 * width, 2 * width, 2 * width):
            conv(inputs, width, 1)
            conv(width, 2 * width, 3)
        conv(2 * width, 3 * (5 + classes), 1, gain=0.5, is_head=True)
        anchors = ", ".join(f"{across},{down}" for across, down in ANCHORS)
        settings = f"mask={mask}\nanchors={anchors}\nclasses={classes}\nnum=9\nthresh=0\nnms_threshold=0"
        sections.append(f"[yolo]\n{settings}")
    (folder / "parts.cfg").write_text("\n\n".join(sections) + "\n")
    with (folder / "parts.weights").open("wb") as file:
        file.write(struct.pack("<3iq", 0, 2, 0, 64))
        file.writelines(each.astype("<f4").tobytes() for each in numbers)
    return folder / "parts.weights"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return darknet_files(tmp_path_factory.mktemp("darknet"), len(NAMES))


def oracle(weights, pixels):
    """xyxy boxes in pixels, and class scores."""
    network = cv2.dnn.readNetFromDarknet(str(weights.with_suffix(".cfg")), str(weights))
    network.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    rows = torch.from_numpy(np.concatenate(network.forward(network.getUnconnectedOutLayersNames())))
    return box_convert(rows[:, :4] * SIDE, "cxcywh", "xyxy"), rows[:, 5:]


def test_every_box_and_score_equals_opencv(weights, astronaut):
    pixels = np.array(astronaut.resize((SIDE, SIDE)))
    network, decode = read_darknet(weights, Blueprint(**darknet_spec(weights).blueprint)).eval().stages()
    with torch.no_grad():
        ours = decode(*network(torch.from_numpy(pixels)[None]))
    for mine, theirs in zip(ours, oracle(weights, pixels), strict=True):
        assert theirs.std() > 0.05
        torch.testing.assert_close(mine[0], theirs, atol=2e-3, rtol=1e-3)


def test_detect_letterboxes_filters_and_suppresses(weights, cat):
    picture = cat.resize((SIDE, 64))
    picture.save("cat.png")
    Path("parts.names").write_bytes("\ufeffnut\r\nbolt\r\n\r\n".encode())
    boxes, scores = oracle(weights, np.pad(picture, ((16, 16), (0, 0), (0, 0)), constant_values=128))
    anchors, classes = (scores >= 0.4).nonzero(as_tuple=True)
    kept = batched_nms(boxes[anchors], scores[anchors, classes], classes, 0.3)
    expected = (
        (boxes[anchors][kept] - torch.tensor([0, 16] * 2)).clamp(min=0).minimum(torch.tensor([SIDE, 64] * 2))
    )
    inside = (expected[:, 2:] > expected[:, :2]).all(1)
    options = (
        "-m",
        weights,
        "--names",
        "parts.names",
        "--threshold",
        0.4,
        "--iou",
        0.3,
        "--precision",
        "fp32",
    )
    run = cvtool("detect", "cat.png", *options)
    found = run.records[0]["objects"]
    assert 3 < len(found) < len(anchors)
    assert [each["label"] for each in found] == [NAMES[index] for index in classes[kept][inside]]
    np.testing.assert_allclose([each["box"] for each in found], expected[inside], atol=0.05)

    nothing = json.dumps(run.records[0] | {"objects": []}).encode()
    exported = json.loads(cvtool("convert", "-", "--to", "coco", stdin=nothing).stdout)
    assert [each["name"] for each in exported["categories"]] == NAMES


def test_training_starts_from_the_files_weights(weights):
    Path("parts.names").write_text("\n".join(NAMES))
    settings = Settings(task="detect", model=str(weights), names="parts.names")
    start = Start.of(settings, {})
    model = start.model(structs.replace(start.spec, classes={0: "bolt"}))
    read = read_darknet(weights, Blueprint(**start.spec.blueprint))
    assert model.levels[2].widen[0].weight.equal(read.levels[2].widen[0].weight)
    assert model.head[1].bias.view(3, 6).equal(read.head[1].bias.view(3, 7)[:, [0, 1, 2, 3, 4, 6]])


def test_embed_gives_the_mean_of_the_last_map_of_opencv(weights, astronaut, monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")  # spares the compilation
    pixels = np.array(astronaut.resize((SIDE, SIDE)))
    network = cv2.dnn.readNetFromDarknet(str(weights.with_suffix(".cfg")), str(weights))
    network.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    expected = network.forward("shortcut_74")[0].mean((1, 2))
    ours = api.load("embed", str(weights), size=SIDE, precision="fp32").predict(pixels).embedding
    np.testing.assert_allclose(ours, expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("encoder", "options", "side"), [("efficientnet_b0", {}, 96), ("test_vit", {"img_size": 112}, 112)]
)
def test_any_encoder_covers_the_picture(encoder, options, side):
    yolo = Blueprint("yolov3", encoder, options, [0] * 3, [1] * 3, 2, {"anchors": ANCHORS}).build().eval()
    levels = yolo(torch.zeros(1, side, side, 3, dtype=torch.uint8))
    assert [level.shape[1] for level in levels] == [math.ceil(side / stride) for stride in STRIDES]


def sparse_file(name, length, version=(0, 2)):
    with open(name, "wb") as file:
        file.write(struct.pack("<2i", *version))
        file.truncate(length)
    return Path(name)


def test_the_length_gives_the_classes():
    assert darknet_spec(sparse_file("new.weights", 248_007_048)).classes[4] == "motorcycle"
    assert len(darknet_spec(sparse_file("old.weights", 248_007_044, (0, 1))).classes) == 80


def test_files_and_options_that_do_not_fit_are_refused(weights):
    Path("three.names").write_text("a\nb\nc\n")
    for arguments, status, message in [
        ([weights], 1, "--names"),
        ([weights, "--names", "three.names"], 1, "names 3 classes"),
        ([sparse_file("cut.weights", 248_007_000)], 1, "fits no number of classes"),
        (["detr-resnet-50", "--names", "three.names"], 2, "Darknet"),
        (["detr-resnet-50", "--iou", 0.5], 2, "YOLOv3"),
        ([sparse_file("coco.weights", 248_007_048), "--attention", "looks"], 2, "needs a DETR"),
    ]:
        assert message in cvtool("detect", "a.jpg", "-m", *arguments, status=status).stderr


@given(st.integers(0, 999), st.integers(0, 60), st.floats(0.05, 0.9))
def test_suppression_equals_torchvision(seed, count, iou):
    torch.manual_seed(seed)
    boxes, classes = box_convert(torch.rand(count, 4).double(), "cxcywh", "xyxy"), torch.randint(3, (count,))
    expected = batched_nms(boxes, -torch.arange(count).double(), classes, iou)
    assert suppress_overlaps(boxes.numpy(), classes.numpy(), iou).tolist() == expected.tolist()


def test_anchors_cover_the_boxes_even_if_all_are_alike():
    anchors = np.array(fit_anchors([(10, 40)] * 50 + [(120, 60)] * 50))
    assert (np.diff(anchors.prod(1)) > 0).all()
    for size in ((10, 40), (120, 60)):
        assert abs(np.log(anchors / size)).max(1).min() < 0.15
    assert len(np.unique(fit_anchors([(30, 30)]), axis=0)) == 9


def test_minimising_the_loss_decodes_to_the_true_boxes():
    boxes = torch.tensor(
        [[[20.0, 41, 8, 14], [70, 20, 33, 20], [51, 33, 80, 60]], [[90, 60, 6, 6], *[[0] * 4] * 2]]
    )
    labels, decode = torch.tensor([[1, 0, 1], [0, ABSENT, ABSENT]]), Decode(ANCHORS)
    levels = [
        torch.full((2, 64 // stride, 96 // stride, 3, 7), -1.0, requires_grad=True) for stride in STRIDES
    ]
    optimizer = torch.optim.Adam(levels, 0.15)
    for _ in range(120):
        optimizer.zero_grad()
        yolo_loss(levels, decode, labels, boxes).backward()
        optimizer.step()
    found, scores = decode(*levels)
    images, anchors, classes = (scores > 0.5).nonzero(as_tuple=True)
    ours = sorted(zip(images.tolist(), found[images, anchors].tolist(), classes.tolist(), strict=True))
    assert [(image, label) for image, _, label in ours] == [(0, 1), (0, 1), (0, 0), (1, 0)]
    expected = [[11, 3, 91, 63], [16, 34, 24, 48], [53.5, 10, 86.5, 30], [87, 57, 93, 63]]
    np.testing.assert_allclose([box for _, box, _ in ours], expected, atol=0.5)
