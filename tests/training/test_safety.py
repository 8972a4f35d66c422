"""Interruptions, divergence, bad data and existing runs."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support import COMMAND, cvtool
from tests.training import samples

TRAIN = ["finetune", "segment", "data", "--epochs", "4", "--batch-size", "2"]


@pytest.fixture(autouse=True)
def _data():
    samples.class_masks("data")


def interrupted(number, *arguments):
    """Sends the signal a little into the epoch that follows the first one printed."""
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.05)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
        return process.wait()


def without_timing(folder):
    lines = map(json.loads, Path(folder, "history.jsonl").read_text().splitlines())
    return [line | {"examples_per_second": None} for line in lines]


def test_a_run_stopped_and_killed_resumes_to_the_same_weights():
    unbroken = cvtool(*TRAIN, "-o", "unbroken")
    assert interrupted(signal.SIGTERM, *TRAIN, "-o", "run") == 143
    assert interrupted(signal.SIGKILL, *TRAIN, "-o", "run", "--resume") == -9
    assert "--lr is 0.5" in cvtool(*TRAIN, "-o", "run", "--resume", "--lr", 0.5, status=2).stderr
    resumed = cvtool("finetune", "segment", "data", "-o", "run", "--resume")

    assert resumed.records[-1] == unbroken.records[-1] and without_timing("run") == without_timing("unbroken")
    for name in ("model.safetensors", "state.safetensors"):
        expected, found = load_file(f"unbroken/{name}"), load_file(f"run/{name}")
        assert expected.keys() == found.keys() and all(expected[key].equal(found[key]) for key in expected)

    assert "--resume" in cvtool(*TRAIN, "-o", "run", status=1).stderr
    longer = cvtool("finetune", "segment", "data", "-o", "run", "--resume", "--epochs", 5)
    assert [line.get("epoch") for line in longer.records] == [5, None]

    os.remove("data/train/images/0.png"), os.remove("data/train/masks/0.png")
    assert "data has changed" in cvtool(*TRAIN, "-o", "run", "--resume", status=1).stderr


def test_divergence_stops_with_a_reason_and_keeps_finite_weights():
    assert "diverged" in cvtool(*TRAIN, "-o", "run", "--lr", 1e30, status=1).stderr
    assert all(tensor.isfinite().all() for tensor in load_file("run/model.safetensors").values())


def test_too_little_time_still_gives_a_model():
    *epochs, best = cvtool("finetune", "segment", "data", "-o", "run", "--max-time", 0.1).records
    assert [epoch["step"] for epoch in epochs] == [1] and "miou" in best


@pytest.mark.parametrize("fault", ["cut", "resized"])
def test_bad_data_is_named_before_an_earlier_run_is_replaced(fault):
    image = Path("data/train/images/7.png")
    if fault == "cut":
        image.write_bytes(image.read_bytes()[:2000])
    else:
        Image.new("RGB", (30, 30)).save(image)
    Path("run").mkdir()
    Path("run/model.json").write_text('{"format_version": 1, "task": "segment", "architecture": "unet"}')
    assert "7.png" in cvtool(*TRAIN, "-o", "run", "--overwrite", status=1).stderr
    assert os.listdir("run") == ["model.json"]


def test_a_run_from_a_newer_release_is_refused():
    Path("run").mkdir()
    Path("run/model.json").write_text('{"format_version": 2}')
    assert "newer cvtool" in cvtool("segment", "-m", "run", "data", status=1).stderr
