import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools.coco import COCO

from cvtool.formats.datasets.polygons import fill, outlines, single_outline
from cvtool.formats.datasets.reading import read_dataset
from cvtool.masks import Patch, area_of
from tests.datasets.samples import boxes, coco, put
from tests.support import cvtool

LABELS = ["no", "a & <b>", "猫", "007", "x: y"]


@given(arrays(bool, (9, 12)))
def test_outlines_fill_to_the_same_pixels(pixels):
    mask = Patch(pixels).encode(pixels.shape)
    for polygons in (outlines(mask), [single_outline(mask)]):
        filled = fill(polygons, 12, 9)
        assert filled.counts == mask.counts if pixels.any() else filled is None


def random_records(seed):
    random = np.random.default_rng(seed)
    for name in ("x/1.jpg", "x/1.png", "y/1.jpg", "y/a b%.jpg", "y/empty.jpg"):
        width, height = random.integers(40, 200, 2).tolist()
        objects = []
        for _ in range(0 if "empty" in name else random.integers(1, 6)):
            left, top, across, down = random.integers(2, 20, 4).tolist()
            found = {"label": LABELS[random.integers(5)], "box": [left, top, left + across, top + down]}
            if random.random() < 0.5:
                inside = np.pad(random.random((down - 2, across - 2)) < 0.5, 1, constant_values=True)
                found["mask"] = {
                    "size": [height, width],
                    "counts": Patch(inside, left, top).encode((height, width)).counts,
                }
            objects.append(found)
        yield {
            "path": str(put(name, size=(width, height))),
            "width": width,
            "height": height,
            "objects": objects,
        }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("format", "target"),
    [
        ("jsonl", "o.jsonl"),
        ("coco", "o.json"),
        ("coco", "o"),
        ("yolo", "o"),
        ("voc", "o"),
        ("label-studio", "o.json"),
        ("label-studio", "o"),
    ],
)
def test_random_sets_survive_a_round_trip(format, target, seed):
    def contents(path):
        return {
            (Path(record.file).read_bytes(), record.width, record.height): [
                (
                    each.label,
                    np.round(each.box, 1).tolist(),
                    format != "voc" and each.mask and each.mask.counts,
                )
                for each in record.objects
            ]
            for record in read_dataset(path).records
        }

    put("in.jsonl", "\n".join(map(json.dumps, random_records(seed))))
    cvtool("convert", "in.jsonl", "--to", format, "-o", target)
    assert contents(target) == contents("in.jsonl")


@pytest.mark.parametrize(
    ("name", "dropped"), [("coco-val", "crowd regions (21)"), ("bccd", "zero-area boxes (2)")]
)
def test_real_sets_through_yolo_voc_and_coco(real_data, name, dropped):
    assert dropped in cvtool("convert", real_data / name, "--to", "yolo", "-o", "yolo").stderr
    cvtool("convert", "yolo", "--to", "voc", "-o", "voc")
    cvtool("convert", "voc", "--to", "coco", "-o", "back.json")
    back, source = COCO("back.json"), read_dataset(real_data / name)
    assert [each["name"] for each in back.cats.values()] == list(source.classes.values())
    found = {image["file_name"]: back.imgToAnns[image["id"]] for image in back.imgs.values()}
    assert len(found) == len(source.records)
    for record in source.records:
        singles = [each for each in record.objects if not each.crowd]
        for before, after in zip(singles, found[Path(record.path).name], strict=True):
            x, y, width, height = after["bbox"]
            assert back.cats[after["category_id"]]["name"] == before.label
            assert (x, y, x + width, y + height) == pytest.approx(before.box, abs=0.51)


def test_coco_keeps_its_ids_and_others_start_at_one():
    source = coco([{"id": 40}], [{"id": 0, "name": "unused"}, {"id": 7, "name": "cat"}], image_id="first")
    (again,) = cvtool("convert", source, "--to", "coco").records
    assert [each["id"] for key in ("categories", "images", "annotations") for each in again[key]] == [
        0,
        7,
        "first",
        40,
    ]
    cvtool("convert", source, "--to", "yolo", "-o", "yolo")
    assert [each["id"] for each in cvtool("convert", "yolo", "--to", "coco").records[0]["categories"]] == [
        1,
        2,
    ]


def test_split_is_seeded_and_keeps_identical_files_together():
    for number in range(40):
        put(f"set/{'ab'[number % 2]}/{number}.png", size=(10 + number // 4, 10))
    runs = [cvtool("convert", "set", "--split", "80/10/10", "--seed", seed).records for seed in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]
    assert len({(Path(each["path"]).read_bytes(), each["part"]) for each in runs[0]}) == 10
    assert sum(each["part"] == "train" for each in runs[0]) == 32


def test_threshold_classes_and_rename():
    scored = [("cat", 0.9), ("cat", 0.2), ("dog", 0.8), ("cow", 0.9)]
    record = {
        "path": "a.jpg",
        "objects": [{"label": name, "score": score, "box": [0, 0, 5, 5]} for name, score in scored],
    }
    options = ["--threshold", 0.5, "--rename", "cat=pet", "--rename", "dog=pet", "--classes", "pet"]
    (kept,) = cvtool("convert", "-", *options, stdin=json.dumps(record).encode()).records
    assert [(each["label"], each["score"]) for each in kept["objects"]] == [("pet", 0.9), ("pet", 0.8)]


def test_masks_written_with_a_legend_read_back():
    source = coco([{"segmentation": [[10, 10, 30, 10, 30, 30, 10, 30]]}])
    cvtool("convert", source, "--to", "masks", "-o", "drawn")
    assert boxes("drawn", images="set/images") == {"a.jpg": [("cat", (10, 10, 30, 30))]}
    assert area_of(read_dataset("drawn").records[0].objects[0].mask) == 400

    put("drawn/legend.csv", "sep=;\r\nFile; Value; Label; Class ID\r\n ;;\r\na.png; 1; lion ; 7\r\n")
    assert read_dataset("drawn").classes == {7: "lion"}


def test_the_source_is_never_replaced_and_names_stay_inside_the_output():
    source = coco([{}])
    assert (
        "is an input"
        in cvtool("convert", source, "--to", "coco", "-o", source, "--overwrite", status=1).stderr
    )
    put(source, source.read_text().replace("a.jpg", "../../../escaped.jpg"))
    cvtool("convert", source, "--to", "yolo", "-o", "out")
    assert Path("out/labels/escaped.txt").read_text().startswith("0 0.2")


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_detect_writes_what_convert_does(cat, format):
    put("photos/cat.jpg", cat)
    cvtool("detect", "photos", "--to", format, "-o", "direct")
    cvtool("convert", "-", "--to", format, "-o", "piped", stdin=cvtool("detect", "photos").stdout)
    direct, piped = (
        {str(file.relative_to(top)): file.read_bytes() for file in Path(top).rglob("*.*")}
        for top in ("direct", "piped")
    )
    assert direct == piped
    assert len(read_dataset("piped").classes) == 80
