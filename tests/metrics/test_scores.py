import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.metrics import adapted_rand_error
from sklearn.metrics import jaccard_score

from cvtool.masks import area_of
from cvtool.metrics.scoring import score
from cvtool.records import Label, Object, Record, Segment
from cvtool.regions import ValueRuns, box_of
from tests.datasets.samples import coco, put
from tests.support import cvtool


def masks_of_ids(ids):
    runs = ValueRuns.of(ids)
    return {value: runs.mask([value]) for value in runs.areas()}


def assert_equals_pycocotools(truth_file, results, kinds):
    (ours,) = cvtool("eval", put("results.json", results), truth_file).records
    for kind, name in kinds.items():
        truth = COCO(truth_file)
        reference = COCOeval(truth, truth.loadRes("results.json"), kind)
        reference.evaluate(), reference.accumulate(), reference.summarize()
        assert 0 < ours[name] < 1
        assert [ours[name + level] for level in ("", "50", "75")] == pytest.approx(
            reference.stats[:3], abs=1e-9
        )


@pytest.mark.parametrize("seed", range(3))
def test_box_ap_with_crowds_ties_and_too_many_boxes(seed):
    random = np.random.default_rng(seed)

    def box():
        place = {"image_id": int(random.integers(1, 5)), "category_id": int(random.integers(1, 3))}
        return place | {"bbox": random.integers([0, 0, 8, 8], [12, 12, 16, 16]).tolist()}

    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 24, "height": 24} for n in (3, 1, 4, 2)],
        "categories": [{"id": n, "name": str(n)} for n in (1, 2, 3)],
        "annotations": [box() | {"id": n, "area": 1, "iscrowd": int(n % 25 == 0)} for n in range(1, 90)],
    }
    results = [box() | {"score": round(random.random(), 1)} for _ in range(850)]
    assert_equals_pycocotools(put("truth.json", truth), results, {"bbox": "box_ap"})


def test_box_and_mask_ap_on_coco(real_data):
    file = real_data / "coco-val/instances.json"
    truth, random, results = COCO(file), np.random.default_rng(0), []
    for each in truth.anns.values():
        if random.random() < 0.9:
            shifted = np.roll(truth.annToMask(each), random.integers(-3, 4, 2), (0, 1))
            rle = coco_masks.encode(np.asfortranarray(shifted))
            results.append(
                {
                    "image_id": each["image_id"],
                    "category_id": each["category_id"] if random.random() < 0.9 else 1,
                    "bbox": np.abs(each["bbox"] + random.normal(0, 3, 4)).round(2).tolist(),
                    "segmentation": rle | {"counts": rle["counts"].decode()},
                    "score": round(random.random(), 2),
                }
            )
    assert_equals_pycocotools(file, results, {"bbox": "box_ap", "segm": "mask_ap"})


def as_objects(ids):
    masks = [mask for value, mask in masks_of_ids(np.array(ids)).items() if value]
    return Record(path="a", objects=[Object(label="cell", box=box_of(mask), mask=mask) for mask in masks])


def as_segments(ids):
    masks = masks_of_ids(ids).items()
    return Record(
        path="a",
        segments=[Segment(label=str(value), area=area_of(mask), mask=mask) for value, mask in masks if value],
    )


@pytest.mark.parametrize("seed", range(10))
def test_pixel_scores_equal_scikit(seed):
    true, predicted = np.random.default_rng(seed).integers(0, 4, (2, 13, 17))
    labelled = true > 0
    expected = jaccard_score(true[labelled], predicted[labelled], labels=[1, 2, 3], average="macro")
    assert score([as_segments(predicted)], [as_segments(true)])["miou"] == pytest.approx(expected)
    expected = adapted_rand_error(true, predicted)[0]
    assert score([as_objects(predicted)], [as_objects(true)])["arand"] == pytest.approx(expected)


def test_panoptic_quality_of_one_match_one_miss_and_one_false_object():
    true, predicted = as_objects([[1, 1, 1, 1, 2, 2, 0, 0]]), as_objects([[1, 1, 1, 0, 0, 0, 0, 2]])
    assert score([predicted], [true])["pq"] == pytest.approx(0.75 / 2)
    assert score([Record(path="a", objects=[])], [true])["pq"] == 0


def test_accuracy_counts_unknown_classes_and_silence_as_wrong():
    true = [Record(path="a", labels=[Label(label="ant")])] * 3
    predicted = [
        Record(path="a", labels=[Label(label=name, score=1) for name in names])
        for names in (["ant"], ["fly"], [])
    ]
    assert score(predicted, true)["accuracy"] == pytest.approx(1 / 3)


def prediction(path="set/images/a.jpg", label="cat", **fields):
    objects = [
        {"label": label, "score": 0.9, "box": [10, 10, 30, 30]},
        {"label": label, "score": 0.6, "box": [60, 0, 70, 9]},
    ]
    return json.dumps({"path": path, "objects": objects, **fields}).encode()


def test_cut_predictions_lead_with_precision_and_the_report_keeps_text_as_text():
    truth = coco([{}], [{"id": 7, "name": "<script>"}])
    run = cvtool("eval", "-", truth, "--report", "r.html", stdin=prediction(label="<script>", threshold=0.5))
    (scores,) = run.records
    assert list(scores.items())[:2] == [("precision", 0.5), ("recall", 1)]
    assert (scores["best_threshold"], scores["best_f1"]) == (0.9, 1)
    assert "understated" in run.stderr
    page = Path("r.html").read_text()
    assert "<script>" not in page
    assert all(piece in page for piece in ("&lt;script&gt;", "<polyline", "data:image/jpeg"))


def test_mismatches_are_never_a_quiet_zero():
    truth = coco([{}])
    assert "no image is on both" in cvtool("eval", "-", truth, stdin=prediction("b.jpg"), status=1).stderr
    assert "--rename" in cvtool("eval", "-", truth, stdin=prediction(label="kitty"), status=1).stderr
    moved = cvtool("eval", "-", truth, "--rename", "kitty=cat", stdin=prediction("elsewhere/a.jpg", "kitty"))
    assert moved.records[0]["box_ap"] == 1


def test_an_image_without_a_prediction_is_a_miss():
    put("truth.jsonl", (prediction("a.jpg") + b"\n" + prediction("b.jpg")).decode())
    run = cvtool("eval", "-", "truth.jsonl", stdin=prediction("a.jpg"))
    assert (run.records[0]["recall"], run.records[0]["images_not_predicted"]) == (0.5, 1)
    assert "b.jpg" in run.stderr


def test_eval_runs_a_model(cat):
    put("set/images/a.jpg", cat), put("set/classes.txt", "cat"), put("set/labels/a.txt", "0 .5 .5 1 1")
    assert cvtool("eval", "-m", "detr-resnet-50", "set").records[0]["box_ap50"] == 1


def test_neither_command_imports_torch(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    for arguments in (["eval", "-", coco([{}])], ["convert", "-", "--to", "coco"]):
        imports = cvtool(*arguments, stdin=prediction(model="detr-resnet-50")).stderr
        assert "msgspec" in imports
        assert "torch" not in imports
