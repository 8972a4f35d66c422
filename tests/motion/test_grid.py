"""The grid, against motion that is known."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvtool.media.orientation import Orientation
from cvtool.motion.field import Field
from cvtool.motion.grid import Grid, block_for
from tests.motion.scenes import ENCODINGS, pan, steady_pan
from tests.motion.support import archive
from tests.support import write_video


@pytest.fixture(scope="module")
def scene():
    return pan(40, size=(312, 232), texture="astronaut")


def check(scene, grid, cell=16):
    valid, right, valid_on_object, right_on_object = scene.score(grid, cell)
    assert min(valid, valid_on_object) >= 0.7
    assert min(right, right_on_object) >= 0.9


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_pan_at_changing_speed_with_an_object(scene, encoding):
    suffix, codec, options = ENCODINGS[encoding]
    grid = archive(write_video(f"a.{suffix}", scene.frames, codec, rate=25, options=options), "grid")
    assert (grid["motion"].shape, grid["unit"]) == ((40, 15, 20, 2), "pixels per frame")
    assert not grid["valid"][grid["types"] == "I"].any()
    assert not grid["motion"][~grid["valid"]].any()
    check(scene, grid)


@pytest.mark.parametrize(("rotation", "mirrored"), [(90, False), (180, False), (-90, True)])
def test_the_grid_is_upright(scene, rotation, mirrored):
    stored = [np.rot90(frame[:, :: -1 if mirrored else 1], -rotation // 90) for frame in scene.frames]
    check(scene, archive(write_video("a.mp4", stored, rotation=rotation, mirrored=mirrored), "grid"))


@pytest.mark.parametrize("cell", [4, 8, 20])
def test_cell_sizes(scene, cell):
    grid = archive(write_video("a.mp4", scene.frames), "grid", "--cell", cell)
    assert grid["valid"].shape == (40, -(-232 // cell), -(-312 // cell))
    check(scene, grid, cell)


def test_long_runs_of_b_frames_and_many_references():
    options = {"x264-params": "bframes=7:b-adapt=0:ref=6"}
    grid = archive(write_video("a.mp4", steady_pan(34, (2, -3)), options=options), "grid")
    assert grid["valid"][1:].mean() > 0.8
    assert (np.abs(grid["motion"][grid["valid"]] - (2, -3)).max(1) <= 0.25).mean() > 0.97


def test_a_change_of_resolution_is_scaled_to_the_first_grid():
    large = write_video("a.ts", steady_pan(8, (4, 2), (192, 128)))
    small = write_video("b.ts", steady_pan(8, (2, 1), (96, 64)))
    Path("joined.ts").write_bytes(large.read_bytes() + small.read_bytes())
    grid = archive("joined.ts", "grid")
    assert grid["motion"].shape == (16, 8, 12, 2)
    for number in (3, 12):
        assert np.median(grid["motion"][number][grid["valid"][number]], 0).tolist() == [4, 2]


def test_accumulate_sums_since_the_last_key_frame():
    path = write_video("a.mp4", steady_pan(20, (2, 1)), options={"g": "10", "sc_threshold": "0"})
    grid = archive(path, "grid", "--accumulate")
    assert not grid["valid"][[0, 10]].any()
    for number in (1, 9, 11, 19):
        assert grid["valid"][number].mean() > 0.7
        total = np.median(grid["motion"][number][grid["valid"][number]], 0)
        assert total == pytest.approx(np.multiply((2, 1), number % 10), abs=0.3)


sizes = st.tuples(st.integers(1, 200), st.integers(1, 200))
orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())


@given(sizes, sizes, st.integers(2, 70), orientations)
def test_uniform_motion_is_turned_and_stretched_like_the_picture(stored_size, grid_size, cell, orientation):
    shape = tuple(-(-side // block_for(cell)) for side in stored_size[::-1])
    known = np.ones(shape, bool)
    size = orientation.size(stored_size)
    stored = Field(np.full((*shape, 2), (2, 1), np.float32), known, known)
    field = Grid(grid_size, cell).resample(stored, size, orientation)
    # Where a point and its destination end up when a picture of them is turned upright.
    marks = orientation.upright(np.array([[1, 0, 0], [0, 0, 2]]))
    step = (np.argwhere(marks == 2) - np.argwhere(marks == 1))[0, ::-1]
    assert field.valid.all()
    assert np.allclose(field.motion, step * grid_size / size, rtol=1e-4)


@given(st.integers(1, 6), st.integers(1, 6), orientations, st.integers(0, 99))
def test_cells_land_where_their_pixels_do(rows, columns, orientation, seed):
    valid = np.random.default_rng(seed).random((rows, columns)) < 0.5
    size = orientation.size((16 * columns, 16 * rows))
    stored = Field(np.zeros((rows, columns, 2), np.float32), valid, valid)
    assert np.array_equal(
        Grid(size, 16).resample(stored, size, orientation).valid, orientation.upright(valid)
    )
