import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco

from cvtool.errors import InputError
from cvtool.masks import Patch, area_of, to_runs
from cvtool.records import Mask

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
