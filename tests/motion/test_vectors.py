"""Raw vectors are exact, however a video is cut up and however many threads decode it."""

import csv
import hashlib
from pathlib import Path

import numpy as np
import pytest

from cvtool.motion.vectors import Vectors
from tests.motion.scenes import ENCODINGS, steady_pan
from tests.motion.support import archive, plain_vectors, vectors_by_frame
from tests.support import cvtool, write_video

LONG_PAN = steady_pan(230, (2, -1), size=(96, 64))  # long enough for several cuts


def test_every_frame_matches_mv_extractors_reference(real_data):
    npz = archive(real_data / "video/h264_720p_bunny.mp4", "npz")
    found = [
        [type, str(len(rows)), hashlib.sha256(rows.astype("<i4")).hexdigest()]
        for type, rows in zip(npz["types"], vectors_by_frame(npz), strict=True)
    ]
    with open(real_data / "video/h264_720p_bunny.reference.csv") as reference:
        assert found == [row[1:] for row in csv.reader(reference)][1:]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"g": "20"}),
        ("a.ts", "libx264", {"g": "20"}),
        ("a.h264", "libx264", {"g": "20"}),
        ("a.avi", "libx264", {"g": "20"}),
        ("open.mkv", "libx264", {"x264-params": "keyint=20:open-gop=1"}),
        ("refresh.mp4", "libx264", {"x264-params": "keyint=20:intra-refresh=1:bframes=0"}),
        ("interlaced.mp4", "libx264", {"x264-params": "keyint=20:interlaced=1"}),
        ("a.ts", "mpeg2video", {"bf": "2"}),
        ("a.mpg", "mpeg1video", {}),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.mp4", "mpeg4", {"flags": "+mv4+qpel"}),
    ],
)
def test_segments_give_what_one_decoder_does(name, codec, options):
    path = write_video(name, LONG_PAN, codec, rate=25, options=options)
    npz = archive(path, "npz", "--threads", 3)
    assert npz["origin"] == "codec"
    assert npz["times"] == pytest.approx(np.arange(len(LONG_PAN)) / 25)
    found = zip(npz["types"], vectors_by_frame(npz), strict=True)
    for (type, rows), (plain_type, plain_rows) in zip(found, plain_vectors(path), strict=True):
        assert (type, rows.shape) == (plain_type, plain_rows.shape)
        if (codec, type) != ("mpeg4", "B"):  # those hold whatever was in the decoder's memory
            assert np.array_equal(rows, plain_rows)


@pytest.mark.parametrize(
    ("name", "codec", "options", "pixel_format"),
    [
        ("a.mp4", "libx265", {"x265-params": "log-level=none:pools=none:keyint=20"}, "yuv420p10le"),
        ("a.webm", "libvpx-vp9", ENCODINGS["VP9"][2] | {"g": "20"}, "yuv420p"),
        ("a.webm", "libvpx", {"g": "20", "deadline": "realtime"}, "yuv420p"),
        ("a.avi", "mjpeg", {}, "yuvj420p"),
        ("a.mkv", "ffv1", {}, "bgr0"),
    ],
)
def test_other_codecs_are_reencoded_and_say_so(name, codec, options, pixel_format):
    path = write_video(name, LONG_PAN[:120], codec, rate=25, options=options, pixel_format=pixel_format)
    records = cvtool("mvextract", path).records
    assert [(record["frame"], record["origin"]) for record in records] == [
        (n, "reencoded") for n in range(120)
    ]
    means = [record["mean_motion"] for record in records if record["type"] == "P"]
    assert len(means) >= 108
    assert means == pytest.approx([5**0.5] * len(means), abs=0.5)


@pytest.mark.parametrize("size", [(2, 2), (33, 17)])
def test_tiny_and_odd_sizes_can_be_reencoded(size):
    path = write_video("a.mkv", steady_pan(3, (1, 0), size), "ffv1", pixel_format="yuv444p")
    assert archive(path, "grid")["motion"].shape == (3, -(-size[1] // 16), -(-size[0] // 16), 2)


@pytest.mark.parametrize("format", ["npz", "grid"])
def test_threads_and_pipes_change_nothing(format):
    Path("in").mkdir()
    for number, encoding in enumerate(["x264 defaults", "MPEG-4", "HEVC"]):
        suffix, codec, options = ENCODINGS[encoding]
        write_video(f"in/{number}.{suffix}", LONG_PAN[:130], codec, options=options | {"g": "24"})
    runs = []
    for number, threads in enumerate([1, 5, 5]):
        cvtool("mvextract", "in", "--to", format, "-o", number, "--threads", threads)
        runs.append([path.read_bytes() for path in sorted(Path(str(number)).iterdir())])
    assert len(runs[0]) == 3
    assert runs[0] == runs[1] == runs[2]
    piped = cvtool("mvextract", "-", "--to", format, "-o", "-", stdin=Path("in/0.mp4").read_bytes())
    assert piped.stdout == runs[0][0]


def test_frames_without_information_are_not_called_still():
    path = write_video("a.avi", LONG_PAN[:10], "mpeg4", options={"bf": "2"})
    records = cvtool("mvextract", path).records
    assert "".join(record["type"] for record in records) == "IBBPBBPBBP"
    # FFmpeg has no vectors for the last frame either.
    assert [record["frame"] for record in records if record["mean_motion"] is not None] == [3, 6]


def test_a_video_of_key_frames_points_to_reencode():
    path = write_video("a.mp4", LONG_PAN[:5], options={"g": "1"})
    assert "--reencode" in cvtool("mvextract", path).stderr
    last = cvtool("mvextract", path, "--reencode").records[-1]
    assert (last["origin"], last["mean_motion"]) == ("reencoded", pytest.approx(5**0.5, abs=0.3))


def test_the_mean_weighs_by_area_and_passes_over_false_zeros():
    rows = [
        [-1, 16, 16, 0, 0, 8, 8, 12, 16, 4],  # 5 pixels long
        [-1, 16, 8, 0, 0, 24, 4, 8, 0, 4],  # 2 pixels, with a false zero below
        [-1, 16, 8, 0, 0, 24, 12, 0, 0, 4],
        [1, 16, 8, 0, 0, 24, 4, 0, 0, 4],
        [1, 16, 8, 0, 0, 24, 12, 0, 16, 4],  # 4 pixels
    ]
    assert Vectors("B", np.array(rows, np.int16), True).mean_length() == 5 / 2 + 2 / 4 + 4 / 4
