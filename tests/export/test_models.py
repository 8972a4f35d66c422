"""Each kind of model in ONNX Runtime, against the predictor that its command runs."""

import numpy as np
import pytest
import torch
import transformers

from cvtool.predict import tasks
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.colorrl import objects_of
from cvtool.predict.pieces import separate
from cvtool.predict.request import Request
from cvtool.records import Object
from tests.export.comparing import (
    SIZES,
    assert_same_labels,
    assert_same_maps,
    assert_same_masks,
    assert_same_objects,
    assert_same_scenes,
    compared,
)
from tests.export.samples import CLASSES, VIT, Exported, frame_of, loaded, photo, save_run, save_sam
from tests.support import save_random_detr
from tests.video.samples import save_videomae

# The middle square is always cut by Pillow.
CROP_NOISE = 0.01
ANCHORS = [[5, 7], [9, 15], [17, 12], [15, 30], [31, 22], [30, 60], [58, 45], [70, 80], [90, 85]]
DETR = {"width": 128, "feed_forward_width": 32, "encoder_layers": 1, "decoder_layers": 1, "queries": 12}
DETR |= {"other_classes": 2, "looks_closer": True, "masks": True, "guided": True}


def test_a_published_detr():
    request = Request(str(save_random_detr("model", "test_resnet")), threshold=0.1, size=100)
    assert_same_objects(compared(request, tasks.detector, sizes=[*SIZES, (900, 31), (1, 1)]))


def test_a_detr_run_with_masks():
    model = save_run("run", "instances", "detr", options=DETR, size=96, threshold=0.1)
    assert_same_objects(compared(Request(model), tasks.instance_predictor))


def test_a_panoptic_detr():
    model = save_run("run", "panoptic", "detr", options=DETR, size=96, stuff=[9])
    request = Request(model, threshold=0.1, labels=["bee", "sky"])
    assert_same_scenes(compared(request, lambda request: tasks.segmenter(request, panoptic=True)))


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"size": 96}, {"threshold": 0.4, "iou": 0.2}),
        (VIT | {"size": 64}, {"threshold": 0.3, "labels": ["bee"]}),
    ],
    ids=["any shape", "on a square"],
)
def test_yolo(fields, options):
    model = save_run("run", "detect", "yolov3", options={"anchors": ANCHORS}, **fields)
    assert_same_objects(compared(Request(model, **options), tasks.detector))


def test_a_detector_with_sam():
    model = save_run("run", "detect", "yolov3", options={"anchors": ANCHORS}, size=96)
    request = Request(model, threshold=0.6, iou=0.1, mask_model=save_sam("sam"))
    assert_same_objects(compared(request, tasks.instance_predictor, "instances"))


def test_sam_takes_any_number_of_boxes():
    exported, sam = Exported.of(Request(save_sam("sam"))), loaded(BoxMasks("sam"))
    for size in [(150, 101), (23, 30)]:
        boxes = np.float32([[0, 0, 1, 1], [0.21, 0.3, 0.72, 0.9], [0.5, -0.1, 1.2, 0.4]] * np.tile(size, 2))
        objects = [Object(label="", class_id=0, box=tuple(box)) for box in boxes.tolist()]
        sam.add_masks(objects, frame_of(photo(size)))
        assert_same_masks(exported(image=photo(size), boxes=boxes)["masks"], objects)
    assert exported(image=photo((9, 7)), boxes=boxes[:0])["masks"].shape == (0, 7, 9)


def test_finding_nothing():
    model = save_run("run", "panoptic", "detr", options=DETR, size=64, threshold=1)
    results = Exported.of(Request(model))(image=photo((30, 20)))
    assert (results["label_map"] == -1).all() and (results["segment_map"] == -1).all()
    assert results["label_map"].shape == (20, 30) and results["class_ids"].shape == (0,)
    model = save_run("yolo", "detect", "yolov3", options={"anchors": ANCHORS}, size=64, threshold=1)
    assert Exported.of(Request(model, threshold=1.5))(image=photo((30, 20)))["boxes"].shape == (0, 4)


@pytest.mark.parametrize(
    ("architecture", "fields", "sizes"),
    [
        ("unet", {"background": True}, [*SIZES, (1100, 37)]),
        ("deeplabv3plus", {"size": 90}, SIZES),
        ("unet", VIT, SIZES),
    ],
    ids=["unet", "deeplab, rescaled", "in many tiles"],
)
def test_segmenters(architecture, fields, sizes):
    request = Request(save_run("run", "segment", architecture, **fields))
    assert_same_labels(compared(request, tasks.segmenter, sizes=sizes))


def test_the_boundary_method_leaves_only_the_numbering():
    request = Request(save_run("run", "instances", "boundary", background=True, size=90, least_area=12))
    exported, predictor = Exported.of(request), loaded(tasks.detector(request))
    for pixels in map(photo, SIZES):
        results, (ids, winners, certainty) = exported(image=pixels), predictor._numbered(frame_of(pixels))
        assert ids.max() > 1
        ours = separate(results["label_map"] >= 0, results["boundary"], results["least_area"])
        assert_same_maps(ours, ids)
        assert_same_maps(results["label_map"], np.array([-1, *CLASSES])[winners])
        np.testing.assert_allclose(results["certainty"], certainty, atol=0.01)


def test_colorrl_leaves_only_the_numbering():
    options = {"steps": 3, "diameter": 5, "scale": 1.0}
    request = Request(save_run("run", "instances", "colorrl", background=True, options=options, least_area=4))
    exported, predictor = Exported.of(request), loaded(tasks.detector(request))
    for pixels in map(photo, SIZES):
        results, (ids, winners, certainty) = exported(image=pixels), predictor._numbered(frame_of(pixels))
        assert ids.max() > 1
        assert_same_maps(objects_of(results["step_logits"], results["least_area"]), ids)
        assert_same_maps(results["colours"], predictor.step_by_step(pixels)[0][-1])
        assert_same_maps(results["label_map"], np.where(ids > 0, np.array([-1, *CLASSES])[winners], -1))
        np.testing.assert_allclose(results["certainty"], certainty, atol=0.01)


def test_a_classifier():
    model = save_run("run", "classify", "classifier", size=48, crop_share=0.875)
    for results, record in compared(Request(model), tasks.classifier, sizes=[*SIZES, (333, 200)]):
        scores = {label.class_id: label.score for label in record.labels}
        np.testing.assert_allclose(
            results["probabilities"], [scores[each] for each in CLASSES], atol=CROP_NOISE
        )
        assert results["class_id"] == record.labels[0].class_id


def test_dinov2():
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    transformers.Dinov2Model(config).save_pretrained("model")
    for results, record in compared(Request("model", size=56), tasks.embedder):
        np.testing.assert_allclose(results["embedding"], record.embedding, atol=CROP_NOISE)


@pytest.mark.parametrize(("task", "output"), [(None, "probabilities"), ("embed", "embedding")])
def test_a_video_model_chooses_its_clips(task, output):
    save_videomae("model", "VideoMAEForVideoClassification")
    request = Request("model")
    exported, predictor = (
        Exported.of(request, task),
        loaded((tasks.embedder if task else tasks.classifier)(request)),
    )
    for count, size in [(1, SIZES[0]), (7, SIZES[1]), (14, SIZES[2]), (41, SIZES[2]), (99, SIZES[2])]:
        frames = np.array([np.roll(photo(size), 3 * number, 1) for number in range(count)])
        viewing = predictor.viewing
        clips = [[viewing.fit(frame_of(frames[number])) for number in view] for view in viewing.views(count)]
        expected = np.mean([predictor.network(np.array(clip))[0] for clip in clips], 0)
        np.testing.assert_allclose(exported(frames=frames)[output], expected, atol=CROP_NOISE)
