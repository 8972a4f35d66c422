"""`cvtool finetune instances -m colorrl`, end to end."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from cvtool.errors import UsageError
from cvtool.media.image import ImageFrame
from cvtool.model_spec import ModelSpec
from cvtool.predict.colorrl import ColouredInstances
from cvtool.predict.request import Request
from cvtool.records import Record
from cvtool.training import colorrl
from cvtool.training.data import read_data
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from tests.support import cvtool, decoded
from tests.training import clusters, running, samples


def train(output, listener=None, **chosen):
    return running.train("instances", "data", output, listener, **{"model": "colorrl"} | chosen)


def designed(**chosen):
    settings = Settings(task="instances", model="colorrl", **chosen)
    data = read_data("data", settings)
    return colorrl.ColorRL(
        colorrl.ColorRL.design(Start.of(settings, data.classes).spec, data, settings.size), data, 1
    )


def test_it_learns_to_part_discs_with_no_visible_border_in_pictures_of_any_size():
    clusters.write_set("data", clusters.disc_clusters, 40, 8)
    options = ("-m", "colorrl", "--epochs", 2, "--steps", 4)
    run = running.command("finetune", "instances", "data", "-o", "run", *options)
    assert run.records[-1]["pq"] > 0.55  # one colour everywhere scores 0
    report = Path("run/report.html").read_text()
    assert "step 3<" in report and "step 4<" not in report

    clusters.write_set("large", lambda rng: clusters.disc_clusters(rng, 2, 34), 0, 1)
    Image.new("L", (1, 1)).save("dot.png")
    large, dot = cvtool("instances", "-m", "run", "large/val/images", "dot.png").records
    Path("found.jsonl").write_text(json.dumps(large))
    assert cvtool("eval", "found.jsonl", "large/val").records[0]["pq"] > 0.45 and dot["objects"] == []


def test_actor_critic_learns_16_bit_tissue_that_has_no_background():
    clusters.write_set("data", lambda rng: clusters.tissue(rng, 64), 20, 4)
    assert train("run", rule="actor-critic", steps=4, epochs=1, batch_size=4)["pq"] > 0.3


def test_it_learns_each_objects_class():
    samples.blocks("data")
    scores = train("run", steps=2, epochs=1)["per_class"]
    assert scores["red"]["pq"] > 0.5 and scores["blue"]["pq"] > 0.5


@pytest.mark.parametrize("rule", ["exact", "actor-critic"])
def test_a_run_of_two_classes_and_empty_images_resumes_to_the_same_weights(rule, monkeypatch):
    monkeypatch.setattr(colorrl, "_FEWEST_CROPS", 1)
    samples.outlines("data")
    chosen = {"rule": rule, "steps": 2, "epochs": 2, "batch_size": 1, "encoder": running.save_tiny_encoder()}
    train("unbroken", **chosen)
    with pytest.raises(KeyboardInterrupt):
        train("run", Mock(epoch_done=Mock(side_effect=KeyboardInterrupt)), **chosen)
    with pytest.raises(UsageError, match="--steps is 3"):
        train("run", resume=True, steps=3)
    train("run", resume=True)
    running.assert_same_tensors("unbroken", "run")

    with pytest.raises(UsageError, match="takes only --steps 2"):
        train("next", model="run", steps=3)
    train("next", model="run", epochs=1)
    assert ModelSpec.read(Path("next")).options == ModelSpec.read(Path("run")).options


@pytest.mark.parametrize("chosen", [{"rule": "exact"}, {"steps": 4}])
def test_its_options_are_refused_for_other_models(chosen):
    clusters.write_set("data", clusters.disc_clusters, 1, 1)
    with pytest.raises(UsageError, match=f"--{min(chosen)} applies only"):
        train("run", model="boundary", **chosen)


@pytest.mark.parametrize(
    ("side", "size", "scale"), [(16, None, 1), (96, None, 0.2954), (256, None, 0.1108), (96, 192, 1 / 2)]
)
def test_lengths_follow_the_objects_and_large_ones_are_scaled_down(side, size, scale):
    ids = (1 + np.arange(16, dtype=np.uint8)).reshape(4, 4).repeat(side, 0).repeat(side, 1)
    clusters.write_set("data", lambda _: (Image.fromarray(ids), ids), 1, 1)
    task = designed(size=size)
    spec = task.spec
    assert task.validation_pixels == pytest.approx((4 * side * scale) ** 2, rel=0.02)
    assert spec.size == size
    assert spec.options["diameter"] == pytest.approx(1.128 * side * scale, abs=0.1)
    assert spec.least_area == pytest.approx((side * scale) ** 2 / 2, abs=1)


def test_thin_objects_are_not_scaled_away():
    ids = np.zeros((200, 600), np.uint8)
    ids[20:32], ids[100:112] = 1, 2
    clusters.write_set("data", lambda _: (Image.fromarray(ids), ids), 1, 1)
    assert designed().spec.options["scale"] == pytest.approx(8 / 12, abs=1e-3)


def test_a_scaled_picture_gets_masks_of_its_own_size_and_a_class_for_each():
    y, x = np.mgrid[:240, :360]
    truths = {"left": np.hypot(y - 120, x - 110) < 75, "right": np.hypot(y - 120, x - 250) < 75}
    truths["left"][:, 180:] = truths["right"][:, :180] = False
    picture = np.dstack([truths["left"], truths["right"], 0 * x]).astype(np.uint8) * 255

    def network(tile):
        assert tile.shape == (80, 128, 3)
        left, right = tile.transpose(2, 0, 1)[:2].astype(np.float32)
        return np.array([left + right - 128, left - right]), np.array([left, right])

    fields = {
        "encoder": "",
        "mean": (0, 0, 0),
        "std": (1, 1, 1),
        "options": {"scale": 1 / 3},
        "least_area": 50,
    }
    spec = ModelSpec(task="instances", architecture="colorrl", classes={3: "left", 8: "right"}, **fields)
    predictor, record = ColouredInstances(spec, Request("run")), Record.about("picture")
    predictor.network = network
    predictor.predict(record, ImageFrame(Image.fromarray(picture)))
    assert sorted((each.class_id, each.label) for each in record.objects) == [(3, "left"), (8, "right")]
    for each in record.objects:
        mask = decoded({"size": each.mask.size, "counts": each.mask.counts}).astype(bool)
        assert (mask & truths[each.label]).sum() / (mask | truths[each.label]).sum() > 0.98
