"""Interruptions, divergence, bad data and existing runs."""

import os
import signal
from pathlib import Path

import pytest
from PIL import Image
from safetensors.torch import load_file

from cvtool.errors import CvtoolError, Stopped, UsageError
from tests.support import cvtool
from tests.training import running, samples
from tests.training.running import assert_same_tensors, history, interrupted, stopping_after

EPOCHS = 8
RESUME = ["finetune", "segment", "data", "-o", "run", "--resume"]


@pytest.fixture(autouse=True)
def _data():
    samples.class_masks("data"), running.save_tiny_encoder()


def train(output="run", **chosen):
    usual = {"encoder": "tiny", "epochs": EPOCHS, "batch_size": 4}
    return running.train("segment", "data", output, **usual | chosen)


def without_timing(run):
    return [line | {"examples_per_second": None} for line in history(run)]


def test_a_run_stopped_and_killed_resumes_to_the_same_weights():
    best = train("unbroken")
    with pytest.raises(Stopped):
        train(listener=stopping_after(2))  # within an epoch
    assert interrupted(signal.SIGTERM, *RESUME) == 143
    assert interrupted(signal.SIGKILL, *RESUME) == -9
    with pytest.raises(UsageError, match=r"--lr is 0\.5"):
        train(resume=True, lr=0.5)

    assert train(resume=True) == best and without_timing("run") == without_timing("unbroken")
    for name in ("model.safetensors", "state.safetensors"):
        assert_same_tensors("unbroken", "run", name)

    assert "--resume" in cvtool(*RESUME[:-1], status=1).stderr
    train(resume=True, epochs=EPOCHS + 1)
    assert [line["epoch"] for line in history()] == list(range(1, EPOCHS + 2))

    os.remove("data/train/images/0.png"), os.remove("data/train/masks/0.png")
    with pytest.raises(CvtoolError, match="data has changed"):
        train(resume=True)


def test_divergence_stops_with_a_reason_and_keeps_finite_weights():
    with pytest.raises(CvtoolError, match="diverged"):
        train(lr=1e30)
    assert all(tensor.isfinite().all() for tensor in load_file("run/model.safetensors").values())


def test_too_little_time_still_gives_a_model():
    assert "miou" in train(epochs=None, max_time=0.001) and [line["step"] for line in history()] == [1]


@pytest.mark.parametrize("fault", ["cut", "resized"])
def test_bad_data_is_named_before_an_earlier_run_is_replaced(fault):
    image = Path("data/train/images/7.png")
    if fault == "cut":
        image.write_bytes(image.read_bytes()[:2000])
    else:
        Image.new("RGB", (30, 30)).save(image)
    Path("run").mkdir()
    Path("run/model.json").write_text('{"format_version": 1, "task": "segment", "architecture": "unet"}')
    with pytest.raises(CvtoolError, match=r"7\.png"):
        train(overwrite=True)
    assert os.listdir("run") == ["model.json"]


def test_a_run_from_a_newer_release_is_refused():
    Path("run").mkdir()
    Path("run/model.json").write_text('{"format_version": 2}')
    assert "newer cvtool" in cvtool("segment", "-m", "run", "data", status=1).stderr
