"""`cvtool finetune` end to end: each task learns, and its run folder predicts what training reported."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support import cvtool, decoded
from tests.training import running, samples
from tests.training.running import history, train


def agreed_score(best, command, data, name):
    """The best score that training reported, once `cvtool eval` on the command's records confirms it."""
    assert best[name] == max(epoch[name] for epoch in history())
    Path("found.jsonl").write_bytes(cvtool(command, "-m", "run", f"{data}/val/images").stdout)
    (scores,) = cvtool("eval", "found.jsonl", data, "--subset", "val").records
    assert scores[name] == pytest.approx(best[name], abs=0.01)
    return scores[name]


def test_classify_learns_and_its_run_can_be_trained_on():
    data = samples.stripes_and_spots("data")
    Path("data/spots").rename("data/<spots>")
    run = running.command("finetune", "classify", data, "-o", "run", "--epochs", 2, "--size", 64)
    assert run.records[-1]["accuracy"] == 1 and "linear probe" in run.stderr
    assert run.records[:-1] == history()
    assert sorted(path.name for path in Path("run").iterdir()) == [
        "history.jsonl",
        "model.json",
        "model.safetensors",
        "ranges.npz",
        "report.html",
        "state.safetensors",
    ]
    report = Path("run/report.html").read_text()
    assert (
        "&lt;spots&gt;" in report and "<spots>" not in report and "<svg" in report and "data:image" in report
    )

    for record in cvtool("classify", "-m", "run", data).records:
        assert record["labels"][0]["label"] == Path(record["path"]).parent.name
        assert sum(label["score"] for label in record["labels"]) == pytest.approx(1, abs=1e-3)
    assert (
        cvtool("classify", "-m", "run", data, "--classes", "stripes", "--to", "paths").stdout.count(b"\n")
        == 12
    )
    assert "cvtool classify" in cvtool("detect", "-m", "run", data, status=2).stderr

    train("classify", data, "next", model="run", epochs=1, freeze="encoder")
    first, second = load_file("run/model.safetensors"), load_file("next/model.safetensors")
    assert {name for name in first if not first[name].equal(second[name])} == {"head.weight", "head.bias"}


@pytest.mark.parametrize("architecture", ["unet", "deeplabv3plus"])
def test_segment_learns_and_labels_a_large_picture_without_seams(architecture):
    data = samples.class_masks("data")
    best = train("segment", data, model=architecture, epochs=14, batch_size=4)
    assert agreed_score(best, "segment", data, "miou") > 0.75
    if architecture == "unet":
        (scores,) = cvtool("eval", "-m", "run", f"{data}/val", "--precision", "int8").records
        assert 0 < abs(scores["miou"] - best["miou"]) < 0.02

    picture, classes = samples.shapes(np.random.default_rng(1), 300, 2100)
    picture.save("large.png")
    (record,) = cvtool("segment", "-m", "run", "large.png").records
    is_right = (
        sum(decoded(segment["mask"]) * segment["class_id"] for segment in record["segments"]) == classes
    )
    assert min(band.mean() for band in np.array_split(is_right, 30, axis=1)) > 0.8


def test_instances_learns_to_part_touching_objects_in_pictures_of_any_size():
    data = samples.id_masks("data")
    best = train("instances", data, epochs=20, batch_size=4)
    assert agreed_score(best, "instances", data, "pq") > 0.75

    picture, ids = samples.discs(np.random.default_rng(1), 2, 34)
    picture.save("large.png")
    Image.new("L", (1, 1)).save("dot.png")
    large, dot = cvtool("instances", "-m", "run", "large.png", "dot.png").records
    areas = [decoded(found["mask"]).sum() for found in large["objects"]]
    assert len(areas) == pytest.approx(ids.max(), rel=0.05) and min(areas) > 300 and dot["objects"] == []
    assert len(cvtool("segment", "-m", "run", "large.png").records[0]["segments"]) == 1


@pytest.mark.parametrize("task", ["segment", "instances"])
def test_outlines_of_several_classes_train_with_empty_images_among_them(task):
    samples.outlines("data")
    train(task, "data", encoder=running.save_tiny_encoder(), epochs=1, batch_size=1)
    assert np.isfinite(history()[0]["loss"])
    assert list(json.loads(Path("run/model.json").read_text())["classes"].values()) == ["wedge", "block"]
