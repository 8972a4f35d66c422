"""From a file to a record, on the GPU and in plain torch on the CPU."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file

from cvtool.backends import torch_gpu
from cvtool.backends.hardware import Hardware
from tests.gpu.networks import KINDS, MEAN, STD, random_model

msgspec = pytest.importorskip("msgspec")


def saved_run(folder, kind, task, size):
    architecture, encoder, options = KINDS[kind]
    save_file(random_model(*KINDS[kind]).state_dict(), folder / "model.safetensors")
    classes = dict(enumerate("ab" if architecture == "detr" else "abc"))
    spec = {"task": task, "architecture": architecture, "encoder": encoder, "options": options, "size": size}
    spec |= {"format_version": 1, "classes": classes, "mean": MEAN, "std": STD}
    (folder / "model.json").write_bytes(msgspec.json.encode(spec))
    return str(folder)


def predicted(job, model, device, size):
    from cvtool.media.image import read_image
    from cvtool.predict import tasks
    from cvtool.predict.request import Request
    from cvtool.records import Record

    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8))
    blobs.resize(size).save(file := io.BytesIO(), "JPEG")
    predictor, record = getattr(tasks, job)(Request(model, threshold=0)), Record.about("blobs.jpg")
    predictor.load(Hardware(device, "fp32", 1))
    predictor.predict(record, next(read_image(file)))
    return record.findings


@pytest.mark.parametrize(
    "job, kind, task, short_side, size, kernels",
    [
        ("detector", "detr", "detect", 64, (301, 203), {"resize_onto"}),
        ("detector", "yolo", "detect", 64, (50, 41), {"resize_onto"}),
        (
            "instance_predictor",
            "panoptic detr",
            "instances",
            64,
            (1500, 1100),
            {"resize_onto", "upsample_and_decide"},
        ),
        ("segmenter", "panoptic detr", "panoptic", 64, (90, 70), {"resize_onto", "upsample_and_decide"}),
        ("segmenter", "unet", "segment", 64, (131, 90), {"upsample_and_decide"}),
        ("segmenter", "deeplab", "segment", None, (70, 1100), {"upsample_and_decide"}),  # in tiles
    ],
)
def test_records_agree_with_the_cpu(gpu, monkeypatch, tmp_path, job, kind, task, short_side, size, kernels):
    from cvtool.masks import to_runs

    def watched(kernel):
        return lambda *arguments: used.add(kernel.__name__) or kernel(*arguments)

    def pixels_of(mask):
        runs = to_runs(mask)
        return np.repeat(np.arange(len(runs)) % 2, runs)

    used = set()
    for kernel in (torch_gpu.resize_onto, torch_gpu.upsample_and_decide):
        monkeypatch.setattr(torch_gpu, kernel.__name__, watched(kernel))
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")
    model = saved_run(tmp_path, kind, task, short_side)
    found, expected = (predicted(job, model, device, size) for device in ("cuda", "cpu"))
    assert used == kernels
    assert expected
    for theirs in expected[:5]:  # nearly equal scores may swap places
        assert any(
            ours.label == theirs.label
            and np.allclose(ours.score or 0, theirs.score or 0, atol=2e-3)
            and np.allclose(getattr(ours, "box", 0), getattr(theirs, "box", 0), atol=max(size) / 500)
            and (not theirs.mask or (pixels_of(ours.mask) != pixels_of(theirs.mask)).mean() < 0.002)
            for ours in found
        )


def test_the_command_runs_on_a_bare_gpu_machine(tmp_path):
    """In a process of its own, where CUDA must not start before the command has forked."""
    absent = "av openvino pillow_heif platformdirs pycocotools".split()
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import cvtool.__main__"
    (photos := tmp_path / "photos").mkdir()
    for number in range(40):
        Image.new("RGB", (60 + number, 80), (number, 99, 0)).save(photos / f"{number:02}.jpg")
    command = [sys.executable, "-c", program, "detect", "-m", saved_run(tmp_path, "detr", "detect", 64)]
    options = ["--threshold", "0", "--threads", "1", "--batch-size", "2"]
    done = subprocess.run([*command, photos, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    records = [msgspec.json.decode(line) for line in done.stdout.splitlines()]
    assert [(each["width"], len(each["objects"])) for each in records] == [(60 + n, 3) for n in range(40)]
