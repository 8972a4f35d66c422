"""What is read from a checkpoint's files, and what is refused."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from cvtool.backends.hardware import Hardware
from cvtool.errors import CvtoolError
from cvtool.models.adapter.loading import untrained_model
from cvtool.models.adapter.preparation import Preparation
from cvtool.models.adapter.stages import classifier_stages
from cvtool.models.weights import read_weights
from cvtool.predict import hub, inventory, tasks
from cvtool.predict.catalogue import BUILT_IN
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.coco import COCO_CLASSES
from cvtool.predict.id2label import class_table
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


def test_a_backbone_that_is_only_named_needs_no_hub(monkeypatch):
    """As transformers 4 saved DETR's relatives."""
    monkeypatch.setattr(transformers.backbone_utils, "hf_api", None)
    config = json.loads((save("model", families.conditional_detr) / "config.json").read_text())
    config |= {"backbone_config": None, "backbone": "test_resnet", "use_timm_backbone": True}
    for options, stages in ({"in_chans": 3, "out_indices": [3, 4]}, 2), (None, 4):
        model = untrained_model(config | {"backbone_kwargs": options})
        assert len(model.config.backbone_config.out_indices) == stages
    on_the_hub = {"model_type": "timm_backbone", "backbone": "hf-hub:some/net"}
    for changes in {"backbone": "some/net", "use_timm_backbone": False}, {"backbone_config": on_the_hub}:
        with pytest.raises(CvtoolError, match="some/net without describing it"):
            untrained_model(config | changes)


@pytest.mark.parametrize("stuff", ["LABEL_{}", "stuff {}"])
def test_eomt_on_coco_is_panoptic_whatever_it_calls_its_stuff(stuff):
    things = [f"LABEL_{n}" for n in range(80)] if "LABEL" in stuff else families.DARKNET_NAMES
    save("model", families.eomt, [*things, *map(stuff.format, range(80, 133))])
    spec = find_checkpoint("model").spec
    assert (spec.task, spec.classes[57], spec.stuff) == ("panoptic", "couch", list(range(80, 133)))


def test_a_size_off_the_grid_is_refused():
    """The network would take it, and silently drop the last four rows and columns."""
    save("model", families.rf_detr)
    with pytest.raises(CvtoolError, match="multiple of 24 for this model, such as 96"):
        load(size=100)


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


def test_shards_and_a_nested_processor_are_downloaded(monkeypatch):
    model, processor = families.classifier()
    model.save_pretrained("published", max_shard_size="50KB")
    Path("published/processor_config.json").write_text(json.dumps({"image_processor": processor.to_dict()}))

    def fetch(hub_id, name, folder):
        folder.mkdir(exist_ok=True)
        return Path("published", name).exists() and shutil.copy(Path("published", name), folder)

    monkeypatch.setattr(hub, "_fetch", fetch)
    tasks.classifier(Request("some/net")).load(Hardware("cpu", "fp32", 1))
    assert len(list(Path("cache").rglob("*.safetensors"))) > 1


def test_shards_are_read_only_from_their_own_folder():
    model = families.classifier()[0]
    model.save_pretrained("model", max_shard_size="50KB")
    assert sum(map(torch.numel, read_weights(Path("model")).values())) == sum(
        map(torch.numel, model.state_dict().values())
    )
    edit("model/model.safetensors.index.json", weight_map={"weight": "../other.safetensors"})
    with pytest.raises(CvtoolError, match="outside its folder"):
        read_weights(Path("model"))


def test_only_a_convolutional_classifier_is_kept_from_bf16():
    vit = transformers.ViTForImageClassification(transformers.ViTConfig(**families.vit_sizes()))
    for model, expected in (families.classifier()[0], True), (vit, False):
        assert classifier_stages(model, Preparation(short=64))[0].prefers_fp32 == expected
