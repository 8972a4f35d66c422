"""DETR's panoptic head against transformers', and the commands that run it."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from cvtool.models.detr.checkpoint import load_detr
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.coco import COCO_CLASSES
from cvtool.predict.detr_masks import DetrScenes
from cvtool.predict.request import Request
from cvtool.predict.specs import spec_of
from cvtool.records import Record
from cvtool.training.data import frame_of
from tests.support import cvtool, decoded, save_random_detr

LABELS = ("dog", "sea", "sand")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_random_detr(tmp_path_factory.mktemp("panoptic"), labels=LABELS, masks=True)


def oracle(folder, pixels):
    model = transformers.DetrForSegmentation.from_pretrained(folder).eval()
    with torch.no_grad():
        return model(**transformers.DetrImageProcessor(do_resize=False)(pixels, return_tensors="pt"))


@pytest.mark.parametrize("original_format", [True, False])
def test_mask_logits_equal_transformers(folder, cat, original_format):
    model = transformers.DetrForSegmentation.from_pretrained(folder)
    model.save_pretrained("model", save_original_format=original_format)
    assert ("mask_head.lay1.weight" in load_file("model/model.safetensors")) == original_format
    pictures = np.stack([cat.resize((101, 75)), cat.rotate(90).resize((101, 75))])
    detr = load_detr(find_checkpoint("model").folder())
    trunk, detections = detr.stages()
    with torch.no_grad():
        ours = detr.mask_head(*detections(*trunk(torch.from_numpy(pictures)))[3:])
    torch.testing.assert_close(ours, oracle(folder, list(pictures)).pred_masks, atol=2e-3, rtol=1e-3)


def test_the_commands_give_each_pixel_to_the_highest_mask(folder, cat):
    cat.resize((150, 100)).save("cat.png")
    outputs = oracle(folder, np.array(cat.resize((150, 100))))
    classes = outputs.logits[0, :, :-1].argmax(1)
    planes = torch.nn.functional.interpolate(outputs.pred_masks, (100, 150), mode="bilinear")[0]
    options = ("cat.png", "-m", folder, "--size", 100, "--threshold", 0, "--precision", "fp32")
    (record,) = cvtool("segment", *options).records
    painted = sum(decoded(segment["mask"]) * (segment["class_id"] + 1) for segment in record["segments"])
    assert (painted == classes[planes.argmax(0)].numpy() + 1).mean() > 0.995
    (record,) = cvtool("instances", *options).records
    assert [found["label"] for found in record["objects"]] == ["dog"] * int((classes == 0).sum())
    scores = outputs.logits[0].softmax(1)[:, 0]
    dogs = [query for query in scores.argsort(descending=True).tolist() if classes[query] == 0]
    for found, query in zip(record["objects"], dogs, strict=True):
        left, top, right, bottom = np.round(found["box"]).astype(int)
        assert (decoded(found["mask"]) != (planes[query] > 0).numpy())[top:bottom, left:right].sum() < 10


def scene_of(folder, panoptic, labels=()):
    """Two dogs, sea in two queries, a speck of sand, and a dog that is not sure enough."""
    planes = np.full((6, 8, 12), -1, np.float32)
    planes[0, :4, :6] = planes[1, :4, 6:] = planes[2, 4:, :6] = planes[3, 4:, 6:] = 1
    planes[4, 1, 1:3], planes[5] = 2, 5
    scores, places = np.array([0.99, 0.98, 0.97, 0.96, 0.95, 0.84]), np.array([0, 0, 1, 1, 2, 0])
    scenes = DetrScenes(spec_of(find_checkpoint(str(folder))), Request("model", labels=labels))
    scenes.panoptic, scenes.input_size = panoptic, lambda size: size
    scenes.network = lambda pixels: (np.zeros((6, 4)), scores, places, planes, planes, planes)
    scenes.mask_network = lambda own, *others: (own,)
    record = Record(path="a.png")
    scenes.predict(record, frame_of(record))
    return [(segment.label, segment.thing, segment.area) for segment in record.segments]


def test_stuff_is_merged_and_specks_go_to_their_neighbours(folder, cat):
    cat.resize((12, 8)).save("a.png")
    assert scene_of(folder, True) == [("dog", True, 24), ("dog", True, 24), ("sea", False, 48)]
    assert scene_of(folder, False) == [("dog", None, 48), ("sea", None, 48)]
    assert scene_of(folder, True, ["sea"]) == [("sea", False, 48)]


def test_the_published_layout_gets_names_for_its_stuff():
    labels = [COCO_CLASSES.get(slot, "N/A" if slot < 183 else f"LABEL_{slot}") for slot in range(250)]
    spec = spec_of(find_checkpoint(str(save_random_detr("model", labels=labels, masks=True))))
    built_in = spec_of(find_checkpoint("detr-resnet-50-panoptic"))
    assert (spec.classes, spec.stuff, spec.default_threshold) == (built_in.classes, built_in.stuff, 0.85)
    assert (len(spec.classes), len(spec.stuff), spec.classes[187]) == (133, 53, "sky-other-merged")


def test_the_class_table_is_cocos(real_data):
    categories = json.loads((real_data / "coco-train/panoptic.json").read_bytes())["categories"]
    spec = spec_of(find_checkpoint("detr-resnet-50-panoptic"))
    assert spec.classes == {each["id"]: each["name"] for each in categories}
    assert spec.stuff == [each["id"] for each in categories if not each["isthing"]]
