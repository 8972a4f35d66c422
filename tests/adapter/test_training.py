"""`finetune detect` from a detector of transformers."""

import json
import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from PIL import Image

from cvtool.backends.hardware import Hardware
from cvtool.errors import UsageError
from cvtool.media.image import ImageFrame
from cvtool.predict import tasks
from cvtool.predict.request import Request
from cvtool.training.adapted import AdaptedTask
from cvtool.training.data import read_data
from cvtool.training.finetune import finetune
from cvtool.training.run_folder import RunFolder
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from tests.adapter import checkpoints as families
from tests.adapter.checkpoints import reference, save
from tests.training.samples import blocks, write_coco

pytestmark = pytest.mark.usefixtures("in_torch")
CPU = Hardware("cpu", "fp32", 1)


def started(objects, classes, model="model"):
    scenes = [(Image.new("RGB", (96, 96)), objects)]
    settings = Settings(task="detect", model=model)
    data = read_data(str(write_coco("data", {"train": scenes, "val": scenes}, classes)), settings)
    start = Start.of(settings, data.classes)
    return start.model(AdaptedTask.design(start.spec, data, None))


def train(run, resume=False, **settings):
    with RunFolder(Path(run), resume, False) as folder:
        return finetune("data", Settings(task="detect", **settings), folder, CPU, time.monotonic(), Mock())


@pytest.mark.parametrize("family", ["d_fine", "rf_detr"])
def test_a_start_with_the_same_classes_in_another_order_predicts_the_same(family, cat):
    folder = save("model", getattr(families, family), names=["sofa", "cat", "dog"])
    classes = ["dog", "couch", "cat"]
    detector = started([(name, 1, 1, 9, 9) for name in classes], classes).eval()
    processor, run = reference(folder)
    expected = run(cat)
    with torch.no_grad():
        outputs = detector.model(**processor(cat, return_tensors="pt"))
    assert outputs.logits.allclose(expected.logits[..., [2, 0, 1]], atol=1e-4)
    assert outputs.pred_boxes.allclose(expected.pred_boxes, atol=1e-4)


@pytest.mark.parametrize("family", ["d_fine", "rf_detr", "conditional_detr"])
def test_a_full_image_gets_enough_queries_and_an_empty_one_a_loss(family):
    save("model", getattr(families, family))
    detector = started([("ant", n, n, n + 9, n + 9) for n in range(16)], ["ant"]).train()
    detector.encoder.requires_grad_()
    assert detector.model.config.num_queries == 20
    pixels = torch.randint(256, (2, 96, 96, 3), dtype=torch.uint8)
    for labels in ([[0], [-1]], [[-1], [-1]]):
        with torch.autocast("cpu", torch.bfloat16):
            loss = detector(pixels, torch.tensor(labels), torch.full((2, 1, 4), 30.0))
        loss.backward()
        assert loss.isfinite() and any(
            each.grad is not None and each.grad.any() for each in detector.encoder.parameters()
        )


def test_a_run_learns_resumes_and_needs_nothing_of_its_start():
    save("model", families.rf_detr)
    blocks("data", 8)
    train("run", model="model", epochs=6, lr=2e-3, batch_size=8, precision="fp32")
    shutil.rmtree("model")
    train("run", resume=True, epochs=8)
    history = [json.loads(line) for line in Path("run/history.jsonl").read_text().splitlines()]
    assert history[-1]["loss"] < 0.9 * history[0]["loss"] and history[-1]["epoch"] == 8
    detector = tasks.detector(Request("run", 0))
    detector.load(CPU)
    found = detector.find(ImageFrame(Image.open("data/val/0.png")))
    assert found and {each.label for each in found} <= {"red", "green", "blue"}
    shutil.rmtree("data")
    assert started([("red", 1, 1, 9, 9)], ["red"], "run").model.config.num_labels == 1


def test_other_tasks_are_refused():
    save("model", families.rf_detr_seg)
    for task, model in ("instances", "model"), ("detect", "model"), ("detect", "transformers"):
        with pytest.raises(UsageError, match=f"-m for {task} takes"):
            Start.of(Settings(task=task, model=model), {0: "ant"})
