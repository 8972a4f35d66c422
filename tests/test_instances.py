"""`cvtool instances` and `cvtool segment` with the published models."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from cvtool.masks import Patch
from cvtool.predict.object_segments import segments_of_objects
from cvtool.records import Object
from tests.support import cvtool, decoded

QUICK = ("--size", 320)
FACE, FLAG, SHUTTLE = (120, 220), (100, 40), (100, 410)


@pytest.fixture(autouse=True)
def _photos(astronaut):
    Path("in").mkdir()
    astronaut.save("in/astronaut.png")
    Image.new("RGB", (64, 48), "white").save("in/blank.png")


def test_a_mask_follows_the_object_and_equals_that_from_piped_boxes():
    run = cvtool("instances", "in", *QUICK)
    astronaut, blank = run.records
    person = decoded(astronaut["objects"][0]["mask"])
    assert person.shape == (512, 512) and person[FACE] and not person[FLAG] and not person[SHUTTLE]
    assert blank["objects"] == []
    boxes = cvtool("detect", "in", *QUICK).stdout
    assert cvtool("instances", "--boxes", "-", stdin=boxes).stdout == run.stdout


def test_given_boxes_keep_their_labels_and_are_checked_against_the_picture():
    rocket = {"label": "rocket", "box": [355, 0, 470, 290]}
    records = [
        {"path": "in/astronaut.png", "objects": [rocket] * 11},
        {"path": "in/blank.png", "width": 640, "height": 480, "objects": [rocket]},
        {"path": "in/earlier.png", "error": "it was damaged"},
    ]
    Path("boxes.jsonl").write_text("\n".join(map(json.dumps, records)))
    good, resized, failed = cvtool("instances", "--boxes", "boxes.jsonl", status=3).records
    assert [found["label"] for found in good["objects"]] == ["rocket"] * 11
    assert all(
        decoded(found["mask"])[SHUTTLE] and not decoded(found["mask"])[FACE] for found in good["objects"]
    )
    assert "its record says 640×480" in resized["error"] and failed == records[2]
    cvtool("instances", "in", "--boxes", "boxes.jsonl", status=2)


def test_a_box_data_set_is_upgraded_to_masks():
    Path("set/labels").mkdir(parents=True)
    Path("in").rename("set/images")
    Path("set/labels/astronaut.txt").write_text("1 0.806 0.283 0.225 0.566")
    Path("set/classes.txt").write_text("unseen\nrocket\n")
    cvtool("instances", "--boxes", "set", "--to", "coco", "-o", "masks.json")
    coco = COCO("masks.json")
    (annotation,) = coco.anns.values()
    assert coco.cats[annotation["category_id"]]["name"] == "rocket" and len(coco.cats) == len(coco.imgs) == 2
    assert coco.annToMask(annotation)[SHUTTLE] and annotation["area"] == coco.annToMask(annotation).sum()


@pytest.mark.parametrize("panoptic", [False, True])
def test_segments_never_overlap(panoptic):
    (record,) = cvtool(
        "segment", "in/astronaut.png", *QUICK, "--threshold", 0.01, *["--panoptic"] * panoptic
    ).records
    segments = record["segments"]
    masks = np.array([decoded(segment["mask"]) for segment in segments])
    assert "objects" not in record and len(segments) > 1 and masks.sum(0).max() == 1
    assert [segment["area"] for segment in segments] == masks.sum((1, 2)).tolist()
    assert all(("thing" in segment) == ("score" in segment) == panoptic for segment in segments)
    assert panoptic or len({segment["label"] for segment in segments}) == len(segments)


@pytest.mark.parametrize(
    ("panoptic", "expected"),
    [(False, [("table", 90), ("cup", 10)]), (True, [("table", 90), ("cup", 4), ("cup", 6)])],
)
def test_a_small_object_lies_on_a_large_one_and_a_duplicate_is_dropped(panoptic, expected):
    def rectangle(label, score, left, width, height):
        mask = Patch(np.ones((height, width), bool), left).encode((10, 10))
        return Object(label=label, score=score, box=(left, 0, left + width, height), mask=mask)

    objects = [
        rectangle("table", 0.9, 0, 10, 10),
        rectangle("cup", 0.8, 0, 2, 2),
        rectangle("bed", 0.7, 0, 10, 9),
        rectangle("cup", 0.6, 5, 2, 3),
    ]
    assert [(s.label, s.area) for s in segments_of_objects(objects, (10, 10), panoptic)] == expected
