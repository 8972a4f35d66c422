"""Holds the outputs of an ONNX file against a predictor's records."""

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment

from tests.export.samples import Exported, loaded, photo, record_of
from tests.support import decoded

# None is the size of a trace.
SIZES = [(150, 101), (67, 230), (40, 40)]


def compared(request, predictor, task=None, sizes=SIZES):
    exported, predictor = Exported.of(request, task), loaded(predictor(request))
    return [(exported(image=pixels), record_of(predictor, pixels)) for pixels in map(photo, sizes)]


def flags_of(found):
    return decoded(msgspec.to_builtins(found.mask))


def assert_same_objects(pairs):
    assert all(record.objects for _, record in pairs)
    for results, record in pairs:
        assert (np.diff(results["scores"]) <= 0).all()
        theirs = np.array([[*found.box, found.score * 100, found.class_id * 100] for found in record.objects])
        ours = np.column_stack([results["boxes"], results["scores"] * 100, results["class_ids"] * 100])
        gaps = np.abs(ours - theirs[:, None]).max(2)
        _, order = linear_sum_assignment(gaps)  # scores that are nearly equal may swap
        assert len(ours) == len(theirs) and gaps[range(len(theirs)), order].max() < 0.03
        assert ("masks" in results) == (record.objects[0].mask is not None)
        if "masks" in results:
            assert_same_masks(results["masks"][order], record.objects)


def assert_same_masks(masks, objects):
    expected = np.array(list(map(flags_of, objects)))
    assert expected.any() and masks.shape == expected.shape
    assert (masks != expected).sum() <= 0.002 * expected.sum()


def painted(record, values):
    plane = np.full((record.segments[0].mask.size), -1)
    for segment, value in zip(record.segments, values, strict=True):
        plane[flags_of(segment)] = value
    return plane


def assert_same_maps(ours, expected):
    assert ours.shape == expected.shape and (ours != expected).mean() < 0.002


def assert_same_scenes(pairs):
    for results, record in pairs:
        segments = record.segments
        assert results["class_ids"].tolist() == [segment.class_id for segment in segments]
        assert results["things"].tolist() == [segment.thing for segment in segments]
        np.testing.assert_allclose(results["scores"], [segment.score for segment in segments], atol=1e-4)
        assert_same_maps(results["segment_map"], painted(record, range(len(segments))))
        assert_same_maps(results["label_map"], painted(record, results["class_ids"]))


def assert_same_labels(pairs):
    for results, record in pairs:
        assert len(record.segments) > 1
        assert_same_maps(results["label_map"], painted(record, [each.class_id for each in record.segments]))
