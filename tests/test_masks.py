import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco
from scipy import ndimage

from cvtool.errors import InputError
from cvtool.masks import Patch, area_of, to_runs
from cvtool.records import Mask
from cvtool.regions import ValueRuns, mask_iou

margins = st.sampled_from([0, 0, 1, 40, 700])


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), margins, margins, margins, margins)
def test_patches_agree_with_pycocotools_both_ways(inside, left, top, right, bottom):
    whole = np.pad(inside, ((top, bottom), (left, right)))
    expected = coco.encode(np.asfortranarray(whole))

    mask = Patch(inside, left, top).encode(whole.shape)
    assert mask.counts == expected["counts"].decode()
    assert area_of(mask) == whole.sum()

    patch = Patch.decode(mask)
    assert [patch.left, patch.top, *patch.inside.shape[::-1]] == coco.toBbox(expected).tolist()
    assert (patch.inside == whole[patch.window]).all()


@pytest.mark.parametrize("counts", ["", "5", "99", "o", "oooooooooo0", "é", "0O"])
def test_counts_that_do_not_fit_are_refused(counts):
    with pytest.raises(InputError):
        to_runs(Mask((3, 4), counts))


small_masks = arrays(bool, (7, 9))


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 3)))
def test_an_id_map_gives_a_mask_for_each_id(ids):
    expected = {
        value: coco.encode(np.asfortranarray(ids == value))["counts"].decode() for value in np.unique(ids)
    }
    runs = ValueRuns.of(ids)
    assert {value: runs.mask([value]).counts for value in runs.areas()} == expected
    assert {value: mask.counts for value, mask in runs.masks().items()} == expected


@given(small_masks, small_masks)
def test_iou_equals_that_of_the_pixels(first, second):
    masks = [Patch(inside).encode(inside.shape) for inside in (first, second)]
    assert mask_iou(*masks) == pytest.approx((first & second).sum() / max(1, (first | second).sum()))


@given(small_masks, st.integers(1, 12), st.integers(0, 5), st.integers(0, 5))
def test_dilation_and_erosion_equal_scipy(inside, radius, left, top):
    whole, square = np.zeros((12, 14), bool), np.ones((2 * radius + 1,) * 2)
    patch = Patch(inside, left, top)
    whole[patch.window] = inside
    for ours, theirs in [
        (patch.dilated(radius, (14, 12)), ndimage.binary_dilation),
        (patch.eroded(radius), ndimage.binary_erosion),
    ]:
        assert ours.encode(whole.shape) == Patch(theirs(whole, square)).encode(whole.shape)
