"""What is read from a checkpoint's files, and what is refused."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from cvtool.backends.hardware import Hardware
from cvtool.errors import CvtoolError
from cvtool.predict import inventory, tasks
from cvtool.predict.adapter.labels import class_table
from cvtool.predict.catalogue import BUILT_IN
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.coco import COCO_CLASSES
from cvtool.predict.request import Request
from tests.adapter import checkpoints as families
from tests.adapter.checkpoints import save

pytestmark = pytest.mark.usefixtures("in_torch")


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def load(**request):
    tasks.predictor_for(Request("model", **request)).load(Hardware("cpu", "fp32", 1))


def test_class_tables():
    assert class_table(families.DARKNET_NAMES, {}, True) == dict(enumerate(COCO_CLASSES.values()))
    assert class_table([f"LABEL_{n}" for n in range(91)], COCO_CLASSES, True) == COCO_CLASSES
    assert class_table(["N/A", "sofa"], COCO_CLASSES, True) == {1: "sofa"}
    assert class_table(["tench, Tinca tinca", *["cab, taxi"] * 999], {}, False)[5] == "cab"
    assert class_table(["leaf, ill", "leaf, well"], {}, False) == {0: "leaf, ill", 1: "leaf, well"}


def test_built_in_models_are_described_without_a_download():
    described = {name: inventory.describe(find_checkpoint(name)) for name in BUILT_IN}
    assert described["dfine-small"].published_accuracy.startswith("48.5 box AP")
    assert (described["eomt-large"].licence, described["eomt-large"].classes[119]) == (
        "MIT",
        "sky-other-merged",
    )
    assert not any(each.non_commercial for each in described.values()) and not Path("cache").exists()


def test_a_non_commercial_licence_is_marked():
    folder = save("model", families.upernet)
    for header, expected in [
        ("license: cc-by-nc-4.0", ("cc-by-nc-4.0", True)),
        ("tags:\n- vision\nlicense: 'mit'", ("mit", False)),
        ("license: other\nlicense_name: some-research-licence", ("some-research-licence", True)),
    ]:
        (folder / "README.md").write_text(f"---\n{header}\n---\nlicense: none\n")
        described = inventory.describe(find_checkpoint("model"))
        assert (described.licence, described.non_commercial) == expected


def test_code_that_a_checkpoint_names_is_not_run():
    folder = save("model", families.classifier)
    (folder / "trap.py").write_text("open('ran', 'w')\nclass Trap: pass\n")
    names = dict.fromkeys(
        ["AutoConfig", "AutoModelForImageClassification", "AutoImageProcessor"], "trap.Trap"
    )
    edit(folder / "config.json", auto_map=names, attn_implementation="./model")
    edit(folder / "preprocessor_config.json", auto_map=names)
    load()
    edit(folder / "config.json", architectures=["TrapForImageClassification"], model_type="trap")
    with pytest.raises(CvtoolError, match="is never run"):
        load()

    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    (save("model", families.classifier) / "model.safetensors").unlink()
    torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(CvtoolError, match="is never run"):
        load()
    assert not Path("ran").exists()


def test_only_tensors_that_change_nothing_may_be_missing():
    file = save("model", families.upernet) / "model.safetensors"
    weights = load_file(file)
    save_file({name: each.clone() for name, each in weights.items() if "auxiliary" not in name}, file)
    load()
    save_file(
        {name: each.clone() for name, each in load_file(file).items() if "classifier" not in name}, file
    )
    with pytest.raises(CvtoolError, match=r"do not fit its config\.json: \d+ missing"):
        load()


def test_mistakes_are_explained():
    folder = save("model", families.eomt)
    with pytest.raises(CvtoolError, match=r"cannot take pictures of 128×128 \(see --size\)"):
        load(size=128)
    with pytest.raises(CvtoolError, match="road is stuff"):
        tasks.detector(Request("model", labels=["road"]))
    with pytest.raises(CvtoolError, match="cannot take the encoder out of model"):
        tasks.embedder(Request("model"))
    edit(folder / "config.json", id2label={0: "one"})
    with pytest.raises(CvtoolError, match="of the wrong shape"):
        load()
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(CvtoolError, match="save its image processor"):
        load()
