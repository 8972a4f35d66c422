"""`cvtool classify` with published weights, against timm itself."""

import pytest
import timm
import torch
from timm.data import ImageNetInfo, create_transform, resolve_data_config

from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.timm_models import imagenet_classes
from tests.support import cvtool


@pytest.mark.parametrize("name", ["efficientnet_b0", "resnet18"])
def test_scores_equal_timm(cat, name):
    cat.save("cat.png")
    model = timm.create_model(f"local-dir:{find_checkpoint(name).folder()}", pretrained=True).eval()
    with torch.no_grad():
        best = model(create_transform(**resolve_data_config(model=model))(cat)[None])[0].softmax(0).topk(3)

    (record,) = cvtool("classify", "cat.png", "-m", name, "--top", 3, "--precision", "fp32").records
    assert [label["class_id"] for label in record["labels"]] == best.indices.tolist()
    assert [label["score"] for label in record["labels"]] == pytest.approx(best.values.tolist(), abs=2e-3)
    assert "cat" in record["labels"][0]["label"] or record["labels"][0]["label"] == "tabby"


@pytest.mark.parametrize(
    ("count", "subset"), [(1000, "imagenet-1k"), (11821, "imagenet-12k"), (21841, "imagenet-22k")]
)
def test_class_names_equal_timm(count, subset):
    assert list(imagenet_classes(count).values()) == [
        names.split(",")[0] for names in ImageNetInfo(subset).label_descriptions()
    ]
