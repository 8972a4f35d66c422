import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage

from cvtool.backends.hardware import Hardware
from cvtool.masks import Patch, united
from cvtool.media.image import ImageFrame
from cvtool.predict.overlaps import boxes_of, ious
from cvtool.predict.seams import View, merged
from cvtool.predict.suppression import suppress_overlaps, without_repeats
from cvtool.predict.tiled_objects import TiledObjects, tile_windows
from cvtool.records import Object, Record
from tests.support import cvtool, decoded


class Shades:
    """Each shade is an object with a mask of its own. Like a network, it misses what is too small."""

    classes = {1: "blob"}

    def __init__(self, least_share):
        self.least_share = least_share

    def load(self, hardware):
        pass

    def predict(self, record, frame):
        shades = frame.pixels()[..., 0]
        record.model, record.objects = "shades", []
        for shade, window in enumerate(ndimage.find_objects(shades), 1):
            patch = window and Patch(shades[window] == shade, window[1].start, window[0].start)
            if patch and max(patch.inside.shape) >= self.least_share * max(frame.size):
                record.objects.append(
                    Object(label="blob", score=0.9, box=patch.box, mask=patch.encode(shades.shape))
                )


def predicted(predictor, shades):
    predictor.load(Hardware("cpu", "auto", 2))
    record = Record(path="a")
    predictor.predict(record, ImageFrame(Image.fromarray(shades)))
    return record


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("least_share", [0.04, 0.3])
def test_every_object_is_reported_once_and_whole(seed, least_share):
    """At the larger share, objects that span tiles are too small for the whole picture: only pieces show."""
    random, shades, count = np.random.default_rng(seed), np.zeros((700, 900), np.uint8), 0
    sides = [12, 30, 70, 260] if least_share < 0.1 else [130, 180, 260]
    for width, height in random.choice(sides, (80, 2)):
        left, top = random.integers((901 - width, 701 - height))
        if not (place := shades[top : top + height, left : left + width]).any():
            place[:] = count = count + 1
    record = predicted(TiledObjects(Shades(least_share), 128), shades)
    truth = predicted(Shades(0), shades).objects
    assert record.model == "shades"
    assert sorted((o.box, o.mask.counts) for o in record.objects) == sorted(
        (o.box, o.mask.counts) for o in truth
    )


def test_tiles_that_disagree_on_a_class_give_one_object_and_a_piece_gives_none():
    car, truck = (
        Object(label=name, score=s, box=(80, 10, 95, 30)) for name, s in (("car", 0.8), ("truck", 0.9))
    )
    piece = Object(label="bus", score=1, box=(90, 60, 100, 80))
    tiles = [View((0, 0, 100, 100), [piece, car]), View((75, 0, 175, 100), [truck])]
    assert merged(View((0, 0, 175, 100), []), tiles) == [truck]


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1), (64, 65)])
@pytest.mark.parametrize("shade", [0, 1])
def test_dots_and_strips_that_are_empty_or_one_object(shape, shade):
    record = predicted(TiledObjects(Shades(0), 64), np.full(shape, shade, np.uint8))
    assert [found.box for found in record.objects] == [(0, 0, *shape[::-1])] * shade


@given(arrays(int, (12, 4), elements=st.integers(1, 25), fill=st.nothing()), st.sampled_from([0.05, 0.45]))
@example(np.array([(0, 0, 100, 10), (0, 0, 46, 10)]), 0.45)
def test_repeats_go_as_if_all_pairs_were_compared(numbers, least_iou):
    boxes = np.hstack([numbers[:, :2], numbers[:, :2] + numbers[:, 2:]]).astype(float)
    objects = [Object(label="a", id=number, box=box) for number, box in enumerate(boxes.tolist())]
    kept = without_repeats(objects, least_iou, lambda *_: True)
    assert [found.id for found in kept] == suppress_overlaps(boxes, np.zeros(len(boxes)), least_iou).tolist()


@given(st.integers(1, 3000), st.integers(64, 900))
def test_tiles_cover_the_picture_and_overlap_by_a_quarter(width, side):
    lefts, _, rights, _ = np.array(tile_windows((width, 50), side)).T
    assert (lefts[0], rights[-1]) == (0, width)
    assert (rights - lefts == min(side, width)).all()
    assert (rights[:-1] - lefts[1:] >= side // 4).all()


@given(arrays(bool, (3, 4, 5)))
def test_masks_are_united_on_their_runs(planes):
    assert united([Patch(plane).encode((4, 5)) for plane in planes]) == Patch(planes.any(0)).encode((4, 5))


def test_instances_masks_a_small_cat_on_a_seam(cat):
    picture = Image.new("RGB", (1100, 400), "white")
    picture.paste(cat.resize((180, 120)), (290, 200))
    picture.save("wide.png")
    (record,) = cvtool("instances", "wide.png", "--tile", 400, "--size", 400, "--classes", "cat").records
    (found,) = record["objects"]
    place = (290, 200, 470, 320)
    assert ious(boxes_of([Object(label="cat", box=found["box"])]), np.array(place)) > 0.7
    mask = decoded(found["mask"])
    assert mask.shape == (400, 1100)
    assert mask[200:320, 290:470].sum() > max(0.95 * mask.sum(), 0.4 * 180 * 120)

    truth = {"path": "wide.png", "objects": [{"label": "cat", "box": found["box"]}]}
    Path("truth.jsonl").write_text(json.dumps(truth))
    scoring = ("eval", "-m", "detr-resnet-50", "truth.jsonl", "--size", 400)
    (tiled,), (whole,) = cvtool(*scoring, "--tile", 400).records, cvtool(*scoring).records
    assert tiled["box_ap"] > max(0.9, whole["box_ap"])
