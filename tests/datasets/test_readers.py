import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from cvtool.errors import CvtoolError
from cvtool.formats.datasets.reading import read_dataset
from cvtool.formats.datasets.tree import files_below
from cvtool.masks import area_of
from tests.datasets.samples import boxes, coco, put
from tests.support import cvtool, write_video

STRIPES = np.repeat([0, 1, 2], [50, 30, 20])[None].repeat(50, 0).astype(np.uint8)
COLOURS = np.array([[0, 0, 0], [200, 0, 0], [0, 0, 200]], np.uint8)


def test_coco_masks_in_every_spelling():
    pixels = np.zeros((50, 100), np.uint8, order="F")
    pixels[:, 1] = 1
    compressed = {"size": [50, 100], "counts": coco_masks.encode(pixels)["counts"].decode()}
    shapes = [
        [[10, 10, 30, 10, 30, 30, 10, 30]],
        compressed,
        {"size": [50, 100], "counts": [50, 50, 4900]},
        [],
    ]
    coco([{"segmentation": shape} for shape in shapes], image_id="first")
    (record,) = read_dataset("set").records
    assert (record.id, record.path) == ("first", "set/images/a.jpg")
    assert [each.mask and area_of(each.mask) for each in record.objects] == [400, 50, 50, None]


def test_roboflow_parent_and_cvat_crowds(caplog):
    categories = [
        {"id": 0, "name": "cat", "supercategory": "none"},
        {"id": 7, "name": "cat", "supercategory": "cat"},
    ]
    dataset = read_dataset(coco([{"iscrowd": 1}], categories))
    assert dataset.classes == {7: "cat"}
    assert not dataset.records[0].objects[0].crowd
    assert "CVAT" in caplog.text


def test_bad_boxes_are_counted_in_one_message(caplog):
    given = [[5, 5, 0, 9], [30, 30, -10, 5], [90, 40, 20, 20], [200, 0, 5, 5]]
    assert boxes(coco([{"bbox": box} for box in given])) == {"a.jpg": [("cat", (90, 40, 100, 50))]}
    (message,) = caplog.messages
    assert message.count("(1)") == 4


@pytest.mark.parametrize(
    "names",
    [
        ("data.yaml", "names: [no, cat]"),
        ("data.yaml", "names:\n  0: no\n  1: cat"),
        ("classes.txt", "\ufeffno\r\ncat\r\n\r\n"),
    ],
)
def test_yolo_as_people_save_it(names):
    put(f"set/{names[0]}", names[1])
    put("set/labels/val/a.txt", "\ufeff1\t0.5 0.5  0.2 0.4\r\n\r\n0 0.1 0.2 0.3 0.2 0.3 0.6\r\n")
    put("set/labels/val/empty.txt", "")
    for name in ("val/a", "val/empty", "val/none", "train/other"):
        put(f"set/images/{name}.jpg")
    found = [("cat", (40, 15, 60, 35)), ("no", (10, 10, 30, 30))]
    assert boxes("set", subset="valid") == {"a.jpg": found, "empty.jpg": [], "none.jpg": []}


@pytest.mark.parametrize(
    ("name", "row", "complaint"),
    [
        ("a", "3 .5 .5 .1 .1", "a.txt, line 1: class 3"),
        ("a", "0 50 20 9 9", "fraction"),
        ("b", "0 .5 .5 .1 .1", "no image for set/labels/b.txt"),
    ],
)
def test_yolo_faults_name_the_file(name, row, complaint):
    put("set/images/a.jpg"), put("set/classes.txt", "cat"), put(f"set/labels/{name}.txt", row)
    with pytest.raises(CvtoolError, match=complaint):
        read_dataset("set")


def test_voc_oddities():
    corners = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>30</xmax><ymax>20</ymax></bndbox>"
    put("set/images/a.jpg")
    put(
        "set/annotations/a.xml",
        "<annotation><filename>old.jpg</filename><size><width>0</width><height>0</height></size><object>"
        f"<part><name>head</name>{corners.format(20)}</part><name>person</name><difficult>1</difficult>"
        f"{corners.format(10.5)}</object></annotation>",
    )
    (record,) = read_dataset("set").records
    assert (record.path, record.width, record.objects[0].difficult) == ("set/images/a.jpg", 100, True)
    assert boxes("set") == {"a.jpg": [("person", (9.5, 0, 30, 20))]}


def test_label_studio_export():
    size = {"original_width": 100, "original_height": 50}
    box = {"x": 10, "y": 20, "width": 30, "height": 40, "rectanglelabels": ["cat"]}
    # 20,000 bytes of 8 bits, with lengths of 16: 400 that are painted, which is the top row, then the rest.
    bits = f"{20000:032b}{7:05b}{'1' * 16}100{399:016b}{255:08b}100{19599:016b}{0:08b}".ljust(112, "0")
    brush = {"rle": list(int(bits, 2).to_bytes(14)), "brushlabels": ["sky"]}
    result = [
        {"type": "rectanglelabels", "value": box, **size},
        {"type": "brushlabels", "value": brush, **size},
    ]
    put("photos/a.jpg")
    put(
        "tasks.json",
        [{"data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"}, "annotations": [{"result": result}]}],
    )
    assert boxes("tasks.json", images="photos") == {
        "a.jpg": [("cat", (10, 10, 40, 30)), ("sky", (0, 0, 100, 1))]
    }


def palette_picture():
    picture = Image.fromarray(STRIPES)
    picture.putpalette(COLOURS.tobytes())
    return picture


@pytest.mark.parametrize(
    ("mask", "names", "areas"),
    [
        (STRIPES, "a\nb\nc", {"a": 2500, "b": 1500, "c": 1000}),
        (palette_picture(), "a\nb\nc", {"a": 2500, "b": 1500, "c": 1000}),
        (np.dstack([STRIPES] * 3), "a\nb\nc", {"a": 2500, "b": 1500, "c": 1000}),
        (COLOURS[STRIPES], "a 0 0 0\nc 0 0 200\nb 200 0 0", {"a": 2500, "b": 1500, "c": 1000}),
        (COLOURS[STRIPES], "", {"background": 2500, "#c80000": 1500, "#0000c8": 1000}),
        (np.uint8([0, 255, 255])[STRIPES], "", {"background": 2500, "foreground": 2500}),
        (np.uint8([0, 255, 255])[STRIPES], "road", {"background": 2500, "road": 2500}),
        (np.uint8([0, 1, 255])[STRIPES], "a\nb", {"a": 2500, "b": 1500}),
        (np.uint8([1, 0, 2])[STRIPES], "a\nb", {"b": 2500, "a": 1500}),
        (STRIPES, "a\nb", {"background": 2500, "a": 1500, "b": 1000}),
        (np.uint16([0, 300, 301])[STRIPES], "", {"background": 2500, "300": 1500, "301": 1000}),
    ],
)
def test_class_masks(mask, names, areas):
    put("set/images/a.jpg"), put("set/masks/a.png", mask), put("set/classes.txt", names)
    (record,) = read_dataset("set").records
    assert {each.label: area_of(each.mask) for each in record.segments} == areas


@pytest.mark.parametrize(
    ("mask", "complaint"), [(STRIPES[:40], "a.png is 100×40"), (STRIPES * 4, "a.png holds the value 4")]
)
def test_mask_faults_name_the_file(mask, complaint):
    put("set/images/a.jpg"), put("set/masks/a.png", mask), put("set/classes.txt", "a\nb\nc")
    with pytest.raises(CvtoolError, match=complaint):
        read_dataset("set")


def test_sixteen_bit_ids():
    put("set/images/a.jpg"), put("set/instances/a.png", np.uint16([0, 255, 4000])[STRIPES])
    assert boxes("set") == {"a.jpg": [("object", (50, 0, 80, 50)), ("object", (80, 0, 100, 50))]}


def test_a_class_may_be_called_train():
    put("set/bus/a.jpg"), put("set/train/a.jpg")
    found = [(record.labels[0].label, record.part) for record in read_dataset("set").records]
    assert found == [("bus", None), ("train", None)]


@pytest.mark.parametrize(
    ("name", "classes", "parts"),
    [("bccd", 3, [205, 87, 72]), ("camvid", 11, [367, 51, 0]), ("ants-bees", 2, [245, 153, 0])],
)
def test_real_sets_need_no_options(real_data, name, classes, parts):
    dataset = read_dataset(real_data / name)
    sizes = Counter(record.part for record in dataset.records)
    assert (len(dataset.classes), [sizes[part] for part in ("train", "val", "test")]) == (classes, parts)


def yolo_beside_images(rows_by_name, folder="set", classes="cat\ndog\n"):
    Path(folder).mkdir(parents=True)
    Path(folder, "classes.txt").write_text(classes)
    for name, rows in rows_by_name.items():
        Image.new("RGB", (100, 50)).save(f"{folder}/{name}.jpg")
        Path(folder, f"{name}.txt").write_text(rows)
    return folder


def test_labels_named_like_parts_are_labels_and_a_track_id_is_no_score():
    folder = yolo_beside_images(
        {"test": "0 .5 .5 .2 .2", "train_0001": "1 .5 .5 .2 .2 17", "x": "1 .5 .5 .2 .2 0.25"}
    )
    found = [(each.label, each.score) for record in read_dataset(folder).records for each in record.objects]
    assert found == [("cat", None), ("dog", None), ("dog", 0.25)]


def test_parts_with_different_class_lists_are_refused():
    yolo_beside_images({"a": "0 .5 .5 .2 .2"}, "set/train")
    yolo_beside_images({"b": "0 .5 .5 .2 .2"}, "set/val", "dog\ncat\n")
    with pytest.raises(CvtoolError, match="list different classes"):
        read_dataset("set")


def test_results_counted_from_one_fit_a_yolo_truth():
    truth = read_dataset(yolo_beside_images({"a": "0 .5 .5 .2 .2\n1 .2 .2 .1 .1"}))
    results = [{"image_id": "a", "category_id": n, "bbox": [1, 1, 5, 5], "score": 0.5} for n in (1, 2)]
    Path("predictions.json").write_text(json.dumps(results))
    (record,) = read_dataset("predictions.json", about=truth).records
    assert [each.label for each in record.objects] == ["cat", "dog"]


def test_parts_may_link_to_the_same_folder_or_to_each_other():
    for folder, other in (("a", "b"), ("b", "a")):
        Path("set", folder).mkdir(parents=True)
        Path("set", folder, "1.png").touch()
        Path("set", folder, "link").symlink_to(f"../{other}")
    assert files_below("set") == ["set/a/1.png", "set/a/link/1.png", "set/b/1.png", "set/b/link/1.png"]


def test_frames_are_extracted_in_whatever_order_their_records_come():
    write_video("a.mp4", [np.full((32, 32, 3), 60 * number, np.uint8) for number in range(4)])
    lines = "".join(json.dumps({"path": "a.mp4", "frame": n, "objects": []}) + "\n" for n in (3, 1))
    cvtool("convert", "-", "--to", "voc", "-o", "set", stdin=lines.encode())
    shades = {path.stem: np.mean(Image.open(path)) for path in Path("set").rglob("*.jpg")}
    assert shades == pytest.approx({"a_000001": 60, "a_000003": 180}, abs=3)
