"""Graphs that give a mask to each object or segment: SAM's, and those of DETR's panoptic head."""

import numpy as np

from cvtool.backends.onnx_graph import (
    Value,
    cast,
    constant,
    count,
    joined,
    length,
    op,
    part,
    stacked,
    tally,
    until_done,
)
from cvtool.export.detectors import detr_look
from cvtool.export.pictures import at_corners, size_of, stretched, winners
from cvtool.export.ports import BOXES, IMAGE, MASKS, Results
from cvtool.export.resampling import resized
from cvtool.export.scenes import owners_of, segments
from cvtool.predict.box_masks import BOX_MARGIN, SPECK_SHARE, BoxMasks
from cvtool.predict.detr_masks import LARGEST_SPECK, LEAST_LOGIT, DetrInstances, DetrScenes

_BELOW_ANY_LOGIT = -1e30


def sam_masks(sam: BoxMasks, boxes: Value = None) -> Results:
    image, boxes = IMAGE.as_input(), boxes or BOXES.as_input()
    size = size_of(image)
    features = sam.encode_image(resized(image, constant([sam.side] * 2)))

    def mask(index: Value) -> Value:
        box = part(boxes, index)
        prompts = sam.encode_boxes(op.Unsqueeze(box * sam.side / at_corners(size), [0]))
        (logits,) = sam.decode(*prompts, *features)
        return _mask_in_box(_tidied(part(logits, 0)), box, size)

    return {MASKS: stacked(length(boxes), mask, size)}


def detr_instances(detector: DetrInstances) -> Results:
    image = IMAGE.as_input()
    found, queries, extras = detr_look(detector, image)
    results, size = found.results(detector, image), size_of(image)

    def mask(index: Value) -> Value:
        logits = _mask_logits(detector, part(queries, index), extras)
        return _mask_in_box(logits, part(results[BOXES], index), size)

    return results | {MASKS: stacked(length(queries), mask, size)}


def detr_scenes(detector: DetrScenes) -> Results:
    image = IMAGE.as_input()
    found, queries, extras = detr_look(detector, image, every_class=True)
    planes = stacked(
        length(queries),
        lambda index: _mask_logits(detector, part(queries, index), extras),
        op.Shape(extras[-1], start=1),
    )
    # A first plane, with a class of its own, takes the pixels that no query wants.
    planes = op.Pad(planes, [1, 0, 0, 0, 0, 0], LEAST_LOGIT if detector.is_run else _BELOW_ANY_LOGIT)
    places = op.Pad(found.places + 1, [1, 0])
    ids = _without_specks(planes, owners_of(detector, places), size_of(image))
    return segments(detector, ids, places, op.Pad(found.scores, [1, 0]))


def _mask_logits(detector: DetrInstances, query: Value, extras: list[Value]) -> Value:
    own = [part(each, joined(query)) for each in extras[:3]]
    return part(detector.mask_network(*own, *extras[3:])[0], 0)


def _without_specks(planes: Value, owners: Value, size: Value) -> Value:
    def drop_specks(staying: Value, _: Value) -> tuple[Value, Value, Value]:
        rivals = part(owners, staying)
        ids = part(rivals, winners(part(planes, staying), size))
        areas = part(tally(ids, length(owners)), rivals)
        stays = op.Or(op.Greater(areas, LARGEST_SPECK), op.Equal(rivals, 0))
        return (
            op.Greater(op.ReduceSum(op.Where(stays, 0, areas), keepdims=0), 0),
            op.Compress(staying, stays),
            ids,
        )

    return until_done(drop_specks, op.Range(0, length(owners), 1), constant(0))[1]


def _mask_in_box(logits: Value, box: Value, size: Value) -> Value:
    touched = []
    for axis in (0, 1):
        start, end = part(box, 1 - axis), part(box, 3 - axis)
        margin, pixels = (end - start) * BOX_MARGIN, cast(op.Range(0, part(size, axis), 1), np.float32)
        touched.append(op.And(op.Greater(pixels + 1, start - margin), op.Less(pixels, end + margin)))
    rows, columns = touched
    return op.And(op.Greater(stretched(logits, size), 0.0), op.And(op.Unsqueeze(rows, [1]), columns))


def _tidied(logits: Value) -> Value:
    least = cast(count(op.Greater(logits, 0.0)), np.float32) * SPECK_SHARE
    for is_inside in (op.Greater, op.Less):
        inside = is_inside(logits, 0.0)
        areas = cast(_piece_areas(inside), np.float32)
        is_speck = op.And(inside, op.Less(areas, op.Min(least, op.ReduceMax(areas, keepdims=0))))
        logits = op.Where(is_speck, -logits, logits)
    return logits


def _piece_areas(inside: Value) -> Value:
    """For each cell of a plane of flags, the area of its connected piece; 0 outside.

    Each cell points to a later one of its piece, and in the end all point to the last. Following two
    pointers at once gets there in a few rounds, however long the piece.
    """
    framed = cast(op.Pad(inside, [1, 0, 0, 0]), np.int64)  # so that cell 0 is outside
    shape, is_in = op.Shape(framed), op.Reshape(framed, [-1])

    def merge(pointers: Value) -> tuple[Value, Value]:
        grid = op.Reshape(cast(pointers, np.float32), joined(1, 1, shape))
        across = op.MaxPool(grid, kernel_shape=[1, 3], pads=[0, 1, 0, 1])
        down = op.MaxPool(grid, kernel_shape=[3, 1], pads=[1, 0, 1, 0])
        nearby = op.Reshape(cast(op.Max(across, down), np.int64), [-1]) * is_in
        further = op.ScatterElements(nearby, pointers, nearby, reduction="max")
        further = part(further, further)
        return op.Greater(count(op.Greater(further, pointers)), 0), further

    (pieces,) = until_done(merge, op.Range(0, length(is_in), 1) * is_in)
    areas = op.Reshape(part(tally(pieces, length(is_in)), pieces) * is_in, shape)
    return op.Slice(areas, [1], joined(length(areas)))
