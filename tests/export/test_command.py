"""`cvtool models export --to onnx`, as a user meets it."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cvtool.cli.main import cvtool as group
from cvtool.errors import CvtoolError, UsageError
from tests import ROOT
from tests.export.samples import CLASSES, Exported, photo, save_run
from tests.support import cvtool, save_random_detr


def invoke(*arguments):
    return CliRunner().invoke(group, arguments, catch_exceptions=False).stdout


def test_the_guides_example_prints_what_detect_finds(capsys):
    save_random_detr("model", "test_resnet")
    Image.fromarray(photo((150, 101))).save("photo.jpg")
    options = ("--threshold", "0.1", "--size", "100")
    done = cvtool("models", "export", "model", "-o", "detr.onnx", *options)
    assert (done.stdout, done.stderr) == (b"", "")
    metadata = Exported(Path("detr.onnx").read_bytes()).metadata
    assert (metadata["task"], metadata["threshold"], metadata["model"]) == ("detect", "0.1", "model")
    assert list(json.loads(metadata["inputs"])) == ["image"]

    expected = json.loads(invoke("detect", "photo.jpg", "-m", "model", *options))["objects"]
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1], {})
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert expected and [line[0] for line in lines] == [found["label"] for found in expected]
    numbers = [[found["score"], *found["box"]] for found in expected]
    np.testing.assert_allclose(np.float32([line[1:] for line in lines]), numbers, atol=0.02)


def test_a_file_is_replaced_only_when_asked():
    save_run("run", "classify", "classifier", size=32)
    Path("a.onnx").write_text("mine")
    with pytest.raises(CvtoolError, match="add --overwrite"):
        invoke("models", "export", "run", "-o", "a.onnx")
    with pytest.raises(CvtoolError, match="never replaced"):
        invoke("models", "export", "run", "--to", "onnx", "-o", "run/model.safetensors", "--overwrite")
    with pytest.raises(UsageError, match="are for detectors"):
        invoke("models", "export", "run", "-o", "a.onnx", "--overwrite", "--threshold", "0.5")
    assert Path("a.onnx").read_text() == "mine"
    invoke("models", "export", "run", "-o", "a.onnx", "--overwrite")
    classes = json.loads(Exported(Path("a.onnx").read_bytes()).metadata["classes"])
    assert classes == {str(class_id): name for class_id, name in CLASSES.items()}
    assert sorted(path.name for path in Path().iterdir()) == ["a.onnx", "run"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("detr-resnet-50 -o out", "add --to onnx or --to transformers"),
        ("detr-resnet-50 -o a.onnx --classes dgo", "no class dgo"),
        ("efficientnet_b0 -o a.onnx --task detect", "cvtool classify"),
        ("sam2.1-hiera-tiny -o a.onnx --size 64", "takes no --size"),
        ("videomae-tiny -o out --to transformers --size 64", "leave out"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, advice):
    with pytest.raises(UsageError, match=advice):
        invoke("models", "export", *arguments.split())
    assert not list(Path().iterdir())


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(CvtoolError, match=r"cvtool\[onnx\]"):
        invoke("models", "export", "detr-resnet-50", "-o", "a.onnx")
