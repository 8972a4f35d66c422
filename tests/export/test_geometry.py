"""The steps around the networks, in ONNX Runtime, against Pillow, SciPy and the commands' own arithmetic."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from cvtool.backends.onnx_graph import cast, op
from cvtool.export import detectors, object_masks, resampling, tiling, whole_pictures
from cvtool.export.ports import IMAGE, Port
from cvtool.predict import tasks
from cvtool.predict.box_masks import tidied
from cvtool.predict.detector import fitted_size, size_on_grid
from cvtool.predict.request import Request
from cvtool.predict.tiling import run_tiled
from tests.export.samples import SIZE, compiled, frame_of, photo

PLANE = Port("plane", np.float32, ("rows", "columns"), "")
sides = st.integers(1, 300)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("filter", resampling.FILTERS)
def test_resizing_is_pillows_exactly(filter):
    resized = compiled(lambda image, size: resampling.resized(image, size, filter), IMAGE, SIZE)

    @given(sides, sides, sides, sides)
    @example(300, 100, 200, 50)
    @example(301, 100, 200, 50)
    def check(height, width, new_height, new_width):
        pixels = noise(height, width, 3)
        expected = Image.fromarray(pixels).resize((new_width, new_height), filter)
        assert np.array_equal(resized(pixels, np.array([new_height, new_width])), expected)

    check()


def test_the_middle_square_is_the_commands():
    classifier = tasks.classifier(Request("efficientnet_b0", size=40))
    fitted = compiled(lambda image: whole_pictures._fitted(classifier, image), IMAGE)
    for size in [(1, 1), (46, 45), (45, 48), (150, 101), (300, 135), (136, 500), (900, 20), (20_000, 1)]:
        assert np.array_equal(fitted(photo(size)), classifier.viewing.fit(frame_of(photo(size)))), size


def test_detectors_see_the_commands_sizes():
    fitted = compiled(lambda size: detectors._fitted_size(size, 800), SIZE)
    on_grid = compiled(lambda size: detectors._size_on_grid(size, 400), SIZE)
    for size in (
        np.random.default_rng(0).integers(1, [[[40]], [[700]], [[20_000]]], (3, 500, 2)).reshape(-1, 2)
    ):
        assert tuple(fitted(size)) == fitted_size(size.tolist(), 800)
        assert tuple(on_grid(size)) == size_on_grid(size.tolist(), 400)


@pytest.mark.parametrize("fixed_side", [None, 96])
def test_tiles_are_cut_and_blended_as_the_commands_do(fixed_side):
    def network(tile):
        """Each tile has its own opinion of a pixel."""
        planes = tile[::2, ::2].astype(np.float32)
        return ((planes - planes[:1, :1]).transpose(2, 0, 1),)

    def in_graph(tile):
        planes = cast(op.Slice(tile, [0, 0], [9999, 9999], [0, 1], [2, 2]), np.float32)
        return op.Transpose(planes - op.Slice(planes, [0, 0], [1, 1]), perm=[2, 0, 1])

    tiled = compiled(lambda image: tiling.run_tiled(in_graph, image, fixed_side)[0], IMAGE)

    @given(st.integers(1, 3000), st.integers(1, 100), st.booleans())
    @example(1024, 96, True)
    @example(1025, 1025, True)
    def check(long, short, is_wide):
        pixels = noise(*((short, long) if is_wide else (long, short)), 3)
        expected = np.concatenate([strip for strip, *_ in run_tiled(network, pixels, fixed_side)], 1)
        np.testing.assert_allclose(tiled(pixels), expected, atol=1e-3)

    check()


def test_specks_go_as_they_do_in_the_command():
    in_graph = compiled(object_masks._tidied, PLANE)

    @given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 3), st.floats(-0.3, 0.3))
    def check(rows, columns, blur, bias):
        logits = (ndimage.gaussian_filter(noise(rows, columns) / 255 - 0.5, blur) + bias**3).astype(
            np.float32
        )
        assert (in_graph(logits) == tidied(logits)).all()

    check()
