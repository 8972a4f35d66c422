"""Sets that mix boxes with masks, repeat a name across parts, or are scored in part."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

from cvtool.formats.datasets.reading import read_dataset
from cvtool.masks import Patch
from cvtool.records import Object, Record, Segment
from tests.support import cvtool, write_video


def square(left, masked, score=None):
    patch = Patch(np.ones((10, 10), bool), left)
    return Object(label="x", score=score, box=patch.box, mask=patch.encode((20, 80)) if masked else None)


def saved(name, *records):
    for record in records:
        record.width, record.height = 80, 20
        if not Path(record.path).exists():
            Path(record.path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (80, 20)).save(record.path)
    Path(name).write_bytes(msgspec.json.Encoder().encode_lines(records))
    return name


def test_yolo_rows_are_all_polygons_if_any_is():
    source = saved("in.jsonl", Record(path="a.png", objects=[square(0, True), square(20, False)]))
    cvtool("convert", source, "--to", "yolo", "-o", "out")
    assert min(len(row.split()) for row in Path("out/labels/a.txt").read_text().splitlines()) > 6
    assert [each.box for each in read_dataset("out").records[0].objects] == [(0, 0, 10, 10), (20, 0, 30, 10)]


def test_one_true_mask_does_not_decide_the_scores():
    truth = saved(
        "true.jsonl", Record(path="a.png", objects=[square(left, left == 0) for left in (0, 20, 40)])
    )
    found = saved(
        "found.jsonl", Record(path="a.png", objects=[square(left, True, 0.9) for left in (0, 20, 40)])
    )
    run = cvtool("eval", found, truth)
    assert run.records[0]["precision"] == 1 and "mask_ap" not in run.records[0]
    assert "boxes alone" in run.stderr and "cut at 0.9" in run.stderr


def test_choosing_classes_excuses_no_mistakes():
    def segment(label, left, width):
        mask = Patch(np.ones((20, width), bool), left).encode((20, 80))
        return Segment(label=label, area=20 * width, mask=mask)

    truth = saved(
        "true.jsonl", Record(path="a.png", segments=[segment("road", 0, 20), segment("sky", 20, 60)])
    )
    found = saved("found.jsonl", Record(path="a.png", segments=[segment("road", 0, 80)]))
    (scores,) = cvtool("eval", found, truth, "--classes", "road").records
    assert scores["miou"] == pytest.approx(0.25) and list(scores["per_class"]) == ["road"]


def test_voc_keeps_namesakes_and_old_splits_apart():
    records = [
        Record(path=f"in/{part}/1.jpg", part=part, objects=[square(0, False)])
        for part in ("train", "val", "test")
    ]
    cvtool("convert", saved("in.jsonl", *records), "--to", "voc", "-o", "out")
    assert sorted(record.part for record in read_dataset("out").records) == ["test", "train", "val"]
    records[2].part = "train"
    cvtool("convert", saved("in.jsonl", *records), "--to", "voc", "-o", "out", "--overwrite")
    assert sorted(record.part for record in read_dataset("out").records) == ["train", "train", "val"]
    assert Path("out/ImageSets/Main/test.txt").read_text() == ""


def test_video_frames_become_images_of_a_set():
    write_video("a.mp4", [np.full((20, 80, 3), level, np.uint8) for level in (0, 100, 200)])
    source = saved("in.jsonl", *(Record(path="a.mp4", frame=n, objects=[square(0, False)]) for n in (0, 2)))
    cvtool("convert", source, "--to", "yolo", "-o", "out")
    levels = [Image.open(record.file).getpixel((0, 0))[0] for record in read_dataset("out").records]
    assert levels == pytest.approx([0, 200], abs=4)


@pytest.mark.parametrize("thing", [None, True])
def test_masks_read_back_the_same_when_the_first_picture_is_empty(thing):
    mask = square(20, True).mask
    cup = Segment(label="cup", class_id=0, thing=thing, area=100, mask=mask)
    source = saved("in.jsonl", Record(path="in/a.png", segments=[]), Record(path="in/b.png", segments=[cup]))
    cvtool("convert", source, "--to", "masks", "-o", "out")
    empty, full = read_dataset("out", images="in").records
    assert not empty.findings and [(each.label, each.mask) for each in full.findings] == [("cup", mask)]


def test_real_panoptic_labels_keep_their_areas(real_data):
    file = real_data / "coco-train" / "panoptic.json"
    stated = {
        Path(image["file_name"]).stem: sorted(each["area"] for each in image["segments_info"])
        for image in msgspec.json.decode(file.read_bytes())["annotations"]
    }
    read = {
        Path(record.path).stem: sorted(int(Patch.decode(each.mask).inside.sum()) for each in record.segments)
        for record in read_dataset(file).records
    }
    assert read == stated
