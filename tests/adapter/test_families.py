"""Each family against transformers' own processor, model and post-processing."""

import numpy as np
import pytest
from PIL import Image

from cvtool.backends.hardware import Hardware
from cvtool.media.image import ImageFrame
from cvtool.predict import tasks
from cvtool.predict.request import Request
from cvtool.records import Record
from cvtool.regions import as_rle
from tests.adapter import checkpoints as families
from tests.adapter.checkpoints import reference, save
from tests.support import decoded

pytestmark = pytest.mark.usefixtures("in_torch")


@pytest.fixture(scope="module")
def pictures(cat, astronaut):
    """One is shrunk and wide, and the other enlarged and tall."""
    return [cat, astronaut.resize((61, 150))]


def predictions(predictor, pictures):
    predictor.load(Hardware("cpu", "fp32", 1))
    for picture in pictures:
        record = Record(path="")
        predictor.predict(record, ImageFrame(picture.copy()))
        yield picture, record


def painted(record, size, value):
    plane = np.full(size[::-1], -1)
    for place, segment in enumerate(record.segments):
        plane[decoded(as_rle(segment.mask))] = value(place, segment)
    return plane


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def assert_paired(ours, theirs, are_alike):
    """All but one, for the last of a top-k can be either of two."""
    assert len(theirs) >= 3 and abs(len(ours) - len(theirs)) <= 1
    assert sum(not any(are_alike(each, other) for each in ours) for other in theirs) <= 1


@pytest.mark.parametrize("family", ["d_fine", "rt_detr", "rf_detr", "conditional_detr", "yolos"])
def test_boxes(family, pictures):
    processor, run = reference(save("model", getattr(families, family)))
    detector = tasks.detector(Request("model", 0))
    for picture, record in predictions(detector, pictures):
        (found,) = processor.post_process_object_detection(run(picture), 0, [picture.size[::-1]])
        boxes = found["boxes"].numpy().clip(0, picture.size * 2)
        expected = [
            (slot, score, box)
            for slot, score, box in zip(
                found["labels"].tolist(), found["scores"].tolist(), boxes, strict=True
            )
            if slot in detector.classes and (box[2:] > box[:2]).all()
        ]
        assert_paired(
            record.objects,
            expected,
            lambda ours, theirs: (
                ours.class_id == theirs[0]
                and abs(ours.score - theirs[1]) < 0.002
                and abs(ours.box - theirs[2]).max() < 0.3
            ),
        )


@pytest.mark.parametrize("family", ["rf_detr_seg", "mask2former_instances"])
def test_masks_that_overlap(family, pictures):
    processor, run = reference(save("model", getattr(families, family)))
    finder = tasks.instance_predictor(Request("model", 0.1))
    for picture, record in predictions(finder, pictures):
        (found,) = processor.post_process_instance_segmentation(
            run(picture), 0.1, target_sizes=[picture.size[::-1]], return_binary_maps=True
        )
        masks = found["segmentation"].bool().numpy()
        assert masks.sum(0).max() > 1
        assert_paired(
            record.objects,
            [
                pair
                for pair in zip(found["segments_info"], masks, strict=True)
                if pair[0]["label_id"] in finder.classes
            ],
            lambda ours, theirs: (
                ours.class_id == theirs[0]["label_id"]
                and abs(ours.score - theirs[0]["score"]) < 0.005
                and iou(decoded(as_rle(ours.mask)), theirs[1]) > 0.98
            ),
        )


def test_eomt_instances(pictures):
    processor, run = reference(save("model", families.eomt_instances))
    for picture, record in predictions(tasks.instance_predictor(Request("model", 0.2)), pictures):
        (found,) = processor.post_process_instance_segmentation(run(picture), [picture.size[::-1]], 0.2)

        def are_alike(ours, theirs, top=found["segmentation"].numpy()):  # noqa: B008
            mask, uncovered = decoded(as_rle(ours.mask)), top == theirs["id"]
            is_same = ours.class_id == theirs["label_id"] and abs(ours.score - theirs["score"]) < 0.005
            return (
                is_same
                and (uncovered & ~mask).mean() < 0.002
                and (mask & (top < theirs["id"])).mean() < 0.002
            )

        assert_paired(record.objects, found["segments_info"], are_alike)


@pytest.mark.parametrize("family", ["upernet", "eomt_semantic", "mask2former_semantic"])
def test_classes_of_pixels(family, pictures):
    processor, run = reference(save("model", getattr(families, family)))
    strip = pictures[0].resize((700, 70))
    for picture, record in predictions(tasks.segmenter(Request("model")), [*pictures, strip]):
        (expected,) = processor.post_process_semantic_segmentation(run(picture), [picture.size[::-1]])
        assert np.bincount(expected.ravel()).max() < 0.98 * expected.numel()
        ours = painted(record, picture.size, lambda place, segment: segment.class_id)
        assert (ours == expected.numpy()).mean() > 0.999
        assert {each.label for each in record.segments} <= {name.strip() for name in families.SCENE_NAMES}


@pytest.mark.parametrize(
    ("family", "stuff"), [("eomt", "stuff_classes"), ("mask2former", "label_ids_to_fuse")]
)
def test_scenes(family, stuff, pictures, monkeypatch):
    processor, run = reference(save("model", getattr(families, family)))
    monkeypatch.setattr("cvtool.predict.adapter.queries.LEAST_KEPT", 0.15)  # random masks overlap much
    for picture, record in predictions(tasks.segmenter(Request("model", 0.3), panoptic=True), pictures):
        settings = {"threshold": 0.3, "overlap_mask_area_threshold": 0.15, stuff: set(range(80, 133))}
        (found,) = processor.post_process_panoptic_segmentation(
            run(picture), target_sizes=[picture.size[::-1]], **settings
        )
        expected = {each["id"]: each["label_id"] for each in found["segments_info"]}
        assert 2 <= len(expected) == len(record.segments) < 8
        for segment in record.segments:
            mask = decoded(as_rle(segment.mask))
            theirs = np.bincount(found["segmentation"][mask].clip(0)).argmax()
            assert (segment.class_id, segment.thing) == (expected[theirs], expected[theirs] < 80)
            assert iou(mask, found["segmentation"].numpy() == theirs) > 0.97


def test_labels(pictures):
    _, run = reference(save("model", families.classifier))
    for picture, record in predictions(tasks.classifier(Request("model", top=8)), pictures):
        expected = run(picture).logits[0].softmax(0)
        assert [each.label for each in record.labels] == [
            "abcdefgh"[n] for n in expected.argsort(descending=True)
        ]
        assert all(abs(each.score - expected[each.class_id]) < 0.001 for each in record.labels)


@pytest.mark.parametrize("family", ["d_fine", "conditional_detr", "rf_detr_seg", "eomt", "upernet"])
def test_a_dot_and_a_strip(family):
    save("model", getattr(families, family))
    predictor = tasks.predictor_for(Request("model", 0))
    for picture, record in predictions(
        predictor, [Image.new("RGB", size, "teal") for size in [(1, 1), (5000, 3)]]
    ):
        assert record.objects is not None or record.segments is not None
        masks = [each.mask for each in record.findings if each.mask]
        assert all(mask.size == picture.size[::-1] for mask in masks)
        assert all(np.less_equal(each.box, picture.size * 2).all() for each in record.objects or ())


def test_redact_finds_people_whom_other_classes_outscore():
    save("model", families.d_fine, ["person", "car", "Rider"])
    boxes, scores = np.tile([0.1, 0.1, 0.2, 0.2], (4, 1)), np.tile([0.3, 0.9, 0.25], (4, 1))
    finder, record = tasks.redaction_predictor(Request("model"), with_masks=False), Record(path="")
    finder._detector.network = lambda pixels: (boxes, scores)
    finder.predict(record, ImageFrame(Image.new("RGB", (50, 50))))
    assert [each.label for each in record.objects] == ["person"] * 4 + ["Rider"] * 4


@pytest.mark.parametrize("family", ["rf_detr_seg", "eomt_instances"])
def test_masks_from_tiles_lie_on_the_whole_picture(family, cat):
    save("model", getattr(families, family))
    (_, whole), (_, tiled) = (
        next(predictions(tasks.instance_predictor(Request("model", 0.2, tile=tile)), [cat]))
        for tile in (None, 300)
    )
    assert whole.objects and tiled.objects and tiled.objects != whole.objects
    assert all(each.mask.size == cat.size[::-1] for each in tiled.objects)
