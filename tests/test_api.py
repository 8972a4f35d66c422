"""The Python interface, held against the commands."""

import gc
import os
import threading
import time

import numpy as np
import pytest

import cvtool as api
from tests.support import cvtool, write_video


@pytest.fixture(scope="module")
def detector():
    return api.load("detect", size=128, threshold=0.3)


@pytest.fixture
def video(cat):
    return write_video(
        "cat.mp4", [np.roll(cat, 2 * step, 1)[:96, :128] for step in range(120)], options={"g": "10"}
    )


def test_records_are_those_of_the_command(detector, cat, video):
    cat.save("cat.png")
    expected = cvtool(
        "detect", "cat.png", "gone.png", video, "--size", 128, "--threshold", 0.3, "--every", 50, status=3
    )
    records = [record.as_dict() for record in detector.records("cat.png", "gone.png", video, every=50)]
    assert records == expected.records and records[0]["objects"]
    for picture in (cat, np.asarray(cat)):
        assert detector.predict(picture).as_dict() == records[0] | {"path": ""}


def test_motion_is_that_of_the_command(video):
    frames = list(api.read_motion(video, cell=8))
    assert [frame.record.as_dict() for frame in frames] == cvtool("mvextract", video).records
    cvtool("mvextract", video, "--to", "grid", "--cell", 8, "-o", "grid.npz")
    cvtool("mvextract", video, "-o", "vectors.npz")
    assert np.array_equal([frame.grid for frame in frames], np.load("grid.npz")["motion"])
    assert np.array_equal(
        np.concatenate([frame.vectors for frame in frames]), np.load("vectors.npz")["vectors"]
    )


def test_leaving_early_leaves_no_thread_or_open_file(detector, video):
    def in_use():
        gc.collect()
        return threading.active_count(), len(os.listdir("/dev/fd"))

    list(detector.records(video, every=100))
    before = in_use()
    next(detector.records(*[video] * 20))
    next(api.read_motion(video, threads=1))
    deadline = time.monotonic() + 10
    while any(np.greater(in_use(), before)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: api.load("detekt"), "did you mean detect"),
        (lambda model: api.load("detect", classes="dgo"), "dog"),
        (lambda model: next(model.records("a.mp4", every=2, fps=1)), "not both"),
        (lambda model: next(model.records("a.mp4", window=2)), "classify and embed"),
        (lambda model: next(api.read_motion("gone.mp4")), "gone.mp4: No such file"),
    ],
)
def test_mistakes_are_named(detector, mistake, message):
    with pytest.raises(api.CvtoolError, match=message):
        mistake(detector)
