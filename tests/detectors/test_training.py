"""Training detectors: through the commands, and the parts that are theirs alone."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

from cvtool.errors import CvtoolError, Stopped, UsageError
from cvtool.models.detr.checkpoint import load_detr
from cvtool.predict.detector import size_on_grid
from cvtool.records import Object, Record
from cvtool.training.batches import Batches
from cvtool.training.data import read_data
from cvtool.training.finetune import _begin
from cvtool.training.learner import Learner
from cvtool.training.objects import _safe_flips, working_side
from cvtool.training.scenes import Scene
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from tests.support import cvtool, decoded, save_random_detr
from tests.training import running
from tests.training.running import CPU, train
from tests.training.samples import blocks, panoptic_set, save, two_blocks, write_coco


@pytest.fixture(scope="module")
def small_detr(tmp_path_factory):
    return str(save_random_detr(tmp_path_factory.mktemp("detr"), "test_resnet", masks=True))


def test_yolo_learns_and_its_run_needs_no_options():
    blocks("data")
    options = ("-m", "yolov3", "--size", 64, "--epochs", 40, "--batch-size", 6)
    *epochs, best = running.command("finetune", "detect", "data", *options, "-o", "run").records
    assert [line["epoch"] for line in epochs if "box_ap" in line] == [13, 26, 39, 40]
    assert json.loads(Path("run/model.json").read_bytes())["threshold"] == best["threshold"]
    (scores,) = cvtool("eval", "-m", "run", "data", "--subset", "val").records
    assert scores["box_ap50"] > 0.9 and scores["box_ap"] == pytest.approx(best["box_ap"], abs=0.03)
    Image.open("data/val/0.png").resize((480, 320)).save("large.png")
    small, large = cvtool("detect", "data/val/0.png", "large.png", "-m", "run").records
    assert small["threshold"] == best["threshold"] and small["objects"]
    for found in small["objects"][:1]:
        assert min(abs(np.divide(each["box"], 5) - found["box"]).max() for each in large["objects"]) < 3

    # A run with one of its classes and a new one keeps that row, and its anchors.
    scenes = [(Image.new("RGB", (64, 64)), [("green", 1, 1, 9, 9), ("blue", 9, 9, 40, 40)])]
    more = write_coco("more", {"train": scenes, "val": scenes}, ["blue", "green"])
    state, _, learner = begun(more, task="detect", model="run")
    old, new = load_file("run/model.safetensors")["head.0.bias"], learner.model.head[0].bias
    assert new.view(3, 7)[:, :6].equal(old.view(3, 7)[:, [0, 1, 2, 3, 4, 6]])
    assert state.spec.options == json.loads(Path("run/model.json").read_bytes())["options"]


def test_the_panoptic_head_learns_things_and_stuff():
    data = panoptic_set("data")
    best = train("panoptic", data, val=data, size=160, epochs=80)
    assert best["pq"] > 0.45  # the floor alone would give a third
    (record,) = cvtool("segment", "--panoptic", "data/images/0.png", "-m", "run").records
    floor = next(each for each in record["segments"] if each["label"] == "floor")
    truth = np.array(Image.open("data/panoptic/0.png"))[..., 0] == 3
    assert not floor["thing"] and (decoded(floor["mask"]) == truth).mean() > 0.85
    records = cvtool("instances", "data/images", "-m", "run", "--threshold", 0.3).records
    assert {each["label"] for record in records for each in record["objects"]} == {"blue", "red"}
    assert (decoded(records[0]["objects"][0]["mask"]) & ~truth).sum() > 300

    assert "is stuff" in cvtool("detect", "data/images", "-m", "run", "--classes", "floor", status=2).stderr
    cvtool(
        "redact",
        "data/images/0.png",
        "-m",
        "run",
        "--classes",
        "floor",
        "--style",
        "fill",
        "-o",
        "hidden.png",
    )
    assert not np.array(Image.open("hidden.png"))[truth].any()

    # It starts another task, in which floor is no class.
    state, _, learner = begun(data, task="detect", model="run", size=160)
    assert list(state.spec.classes.values()) == ["red", "blue"] and state.probe.similarity > 0.2
    assert learner.model.mask_head is None


def begun(path, **settings):
    settings = Settings(**{"size": 64} | settings)
    state, task, model = _begin(read_data(path, settings), settings, CPU, 0)
    return state, task, Learner(model, task, state.freezing, CPU)


@pytest.mark.parametrize(
    ("task", "model", "freeze"),
    [("detect", "yolov3", None), ("detect", None, None), ("instances", None, None), ("instances", None, "3")],
)
def test_empty_and_crowded_images_of_one_class_train(task, model, freeze, small_detr):
    picture = Image.new("RGB", (200, 150))
    crowd = [("cell", x, y, x + 8, y + 8) for x in range(0, 200, 10) for y in range(0, 150, 10)]
    scenes = [(picture, crowd), (picture, []), (picture.resize((90, 300)), []), (picture, crowd[:1])]
    data = write_coco("data", {"train": scenes, "val": scenes[3:]}, ["cell"])
    state, trainer, learner = begun(data, task=task, model=model or small_detr, freeze=freeze)
    assert state.spec.options.get("queries", math.inf) > 300
    for images in ([0, 1, 2, 3], [1, 2], [3]):
        assert 0 < learner.step(trainer.batch(images, state.probe), 1e-4) < math.inf
    trained = {name for name, parameter in learner.model.named_parameters() if parameter.requires_grad}
    assert {f"exp_avg/{name}" for name in trained} <= learner.tensors().keys()


def test_known_classes_keep_their_rows_and_their_detector(cat, astronaut):
    scenes = [(cat, [("Cat", 0, 0, 451, 300)])]
    data = write_coco("data", {"train": scenes, "val": scenes}, ["unseen", "dining_table", "Cat", "dog"])
    settings = Settings(task="instances", model="detr-resnet-50", size=256)
    state, task, model = _begin(read_data(data, settings), settings, CPU, 0)
    published = load_detr(Start.of(settings, {}).checkpoint.folder())
    assert list(state.spec.classes.values()) == ["dining_table", "Cat", "dog"]
    pixels = torch.from_numpy(np.array(astronaut.resize((128, 128))))[None]
    with torch.no_grad():
        ours, theirs = (each(pixels)[0].softmax(2) for each in (model, published))
    assert theirs[..., 1].max() > 0.9  # a person, who must not become the likeliest animal
    torch.testing.assert_close(ours[..., :3], theirs[..., [67, 17, 18]], atol=1e-3, rtol=0)
    Learner(model, task, state.freezing, CPU)
    assert {name.split(".")[0] for name, each in model.named_parameters() if each.requires_grad} == {
        "mask_head"
    }


def test_a_step_does_not_depend_on_which_features_are_kept(small_detr):
    data = blocks("data", 8)
    state, task, learner = begun(data, task="instances", model=small_detr)
    _, fresh_task, fresh = begun(data, task="instances", model=small_detr)
    for step in range(3):
        batches = Batches(task, state.probe, 2, 0)
        if step == 2:  # as after a restart: the same weights, and no features kept
            fresh.restore({name: tensor.clone() for name, tensor in learner.tensors().items()})
            fresh.step(Batches(fresh_task, state.probe, 2, 0)[step], 1e-3)
        learner.step(batches[step], 1e-3)
    torch.testing.assert_close(fresh.tensors(), learner.tensors(), rtol=0, atol=0)


def test_a_resumed_detr_run_ends_as_an_unbroken_one(small_detr):
    data, settings = blocks("data", 4), {"model": small_detr, "size": 64, "epochs": 6}
    with pytest.raises(Stopped):
        train("detect", data, "broken", running.stopping_after(3), **settings)  # between two validations
    train("detect", data, "broken", resume=True), train("detect", data, "whole", **settings)
    running.assert_same_tensors("broken", "whole")


def test_records_without_sizes_and_wide_images():
    save(Image.new("RGB", (1242, 375)), "wide.png")
    line = {"path": "wide.png", "objects": [{"label": "car", "box": [0, 0, 62, 62]}]}
    Path("labels.jsonl").write_text(
        "".join(json.dumps(line | {"part": part}) + "\n" for part in ("train", "val"))
    )
    data = read_data("labels.jsonl", Settings(task="detect"))
    side = working_side(data, object_side=40, least=256, usual=480, most=800)
    assert 62 * size_on_grid((1242, 375), side)[0] / 1242 == pytest.approx(40, abs=2)


def test_data_and_starts_that_do_not_suit_are_refused():
    picture = Image.new("RGB", (64, 64))
    write_coco("empty", {"train": [(picture, [])], "val": [(picture, [("a", 1, 1, 9, 9)])]}, ["a"])
    with pytest.raises(CvtoolError, match="no training image has a box"):
        train("detect", "empty", model="yolov3")
    with pytest.raises(UsageError, match="-m yolov3"):
        train("detect", "empty", encoder="resnet18.a1_in1k")
    assert not Path("run").exists()


@given(st.integers(0, 999), st.booleans())
def test_boxes_and_ids_follow_the_pixels(seed, with_ids):
    torch.manual_seed(seed)
    picture, boxes = two_blocks(np.random.default_rng(seed))
    pixels, ids = torch.from_numpy(np.array(picture)).permute(2, 0, 1), torch.zeros(64, 96, dtype=torch.int16)
    for number, (_, left, top, right, bottom) in enumerate(boxes, 1):
        ids[top:bottom, left:right] = number
    corners = torch.tensor([box[1:] for box in boxes]).float()
    scene = Scene(pixels, torch.tensor([0, 2]), corners, ids if with_ids else None)
    scene = scene.flipped(seed % 2).zoomed(0.6 + seed % 7 / 5, (80, 64))
    for number, (channel, box) in enumerate(zip(scene.labels.tolist(), scene.boxes, strict=True), 1):
        shown = scene.pixels[channel] > 170
        if (box[2:] - box[:2]).min() > 2:
            rows, columns = shown.nonzero(as_tuple=True)
            np.testing.assert_allclose(
                box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5
            )
        assert not with_ids or ((scene.ids == number) != shown).float().mean() < 0.04


def records_with(label, count, low=(0, 0), high=(90, 90), side=10):
    corners = np.random.default_rng(0).uniform(low, high, (30, count, 2))
    return [
        Record(
            path="",
            width=100,
            height=100,
            objects=[Object(label=label, box=(*at, *(at + side))) for at in each],
        )
        for each in corners
    ]


@pytest.mark.parametrize(
    ("label", "count", "high", "axes"),
    [
        ("cell", 12, (90, 90), [0, 1]),
        ("cell", 1, (90, 90), [0]),
        ("bright_spot", 12, (90, 90), [0, 1]),
        ("0", 1, (90, 90), [0]),
        ("b", 1, (90, 90), []),
        ("Person", 12, (90, 90), [0]),
        ("lamp", 12, (90, 40), [0]),
        ("heart", 1, (30, 90), []),
        ("turn_left", 12, (90, 90), []),
    ],
)
def test_only_flips_that_leave_labels_true_are_used(label, count, high, axes):
    assert _safe_flips(records_with(label, count, high=high), {0: label}) == axes
