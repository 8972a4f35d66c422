"""Events, against bursts of movement that are known."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.motion.scenes import BURSTS, bursts
from tests.support import COMMAND, cvtool, write_video


@pytest.fixture(scope="module")
def frames():
    return list(bursts())


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    """Has key frames within both bursts and between them."""
    return write_video(tmp_path_factory.mktemp("events") / "a.ts", frames, rate=25, options={"g": "12"})


def events(path, *options, **how):
    return cvtool("mvextract", path, "--to", "events", *options, **how).records


def spans(found):
    return [pytest.approx((event["start"], event["end"]), abs=0.3) for event in found]


def test_two_bursts_are_two_events(video):
    first, second = found = events(video)
    assert spans(found) == list(BURSTS)
    assert first["path"] == str(video)
    assert first["box"] == pytest.approx([20, 20, 158, 68], abs=16)
    assert second["box"] == pytest.approx([110, 20, 158, 143], abs=16)
    assert [event["peak"] for event in found] == pytest.approx([3, 3], abs=0.6)


@pytest.mark.parametrize(
    ("codec", "options", "pixel_format"), [("mpeg4", {"bf": "2"}, "yuv420p"), ("mjpeg", {}, "yuvj420p")]
)
def test_other_codecs(frames, codec, options, pixel_format):
    path = write_video("a.avi", frames, codec, rate=25, options=options, pixel_format=pixel_format)
    assert spans(events(path)) == list(BURSTS)


@pytest.mark.parametrize("scene", [{"noise": 12}, {"side": 16}, {"speed": 1}], ids=str)
def test_heavy_noise_small_objects_and_slow_ones(scene):
    path = write_video("a.mp4", bursts(**scene), rate=25, options={"preset": "veryfast"})
    assert spans(events(path)) == list(BURSTS)


def test_a_lower_limit_finds_slower_movement():
    path = write_video("a.mp4", bursts(speed=0.5), rate=25, options={"preset": "veryfast"})
    assert spans(events(path, "--min-motion", 0.25)) == list(BURSTS)


def test_a_change_of_light_is_no_event(frames):
    gains = np.linspace(1, 0.4, 35)
    fading = [(frame * gain).astype(np.uint8) for frame, gain in zip(frames[60:95], gains, strict=True)]
    assert events(write_video("a.mp4", fading, rate=25)) == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--region", "0,0,90,240"], [(1.0, 1.9)]),
        (["--region", "200,0,999,999"], []),
        (["--min-duration", "1.15"], [BURSTS[0]]),
        (["--max-gap", "2.5"], [(1.0, 5.0)]),
        (["--min-motion", "8"], []),
    ],
)
def test_rules(video, options, expected):
    assert spans(events(video, *options)) == expected


def test_a_region_outside_the_picture_is_an_error(video):
    (record,) = events(video, "--region", "400,0,500,100", status=3)
    assert "outside" in record["error"]


def test_an_event_is_reported_while_the_stream_goes_on(video):
    data = video.read_bytes()
    command = [*COMMAND, "mvextract", "-", "--to", "events"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data[: len(data) * 3 // 4])
        process.stdin.flush()
        assert spans([json.loads(process.stdout.readline())]) == [BURSTS[0]]
        process.terminate()
        assert process.wait() == 143


def test_a_pause_in_the_recording_ends_an_event(frames):
    times = [number / 25 + 60 * (number >= 20) for number in range(40)]
    path = write_video("a.mp4", [*frames[26:46], *frames[26:46]], rate=25, times=times)
    (start, end), (next_start, _) = ((event["start"], event["end"]) for event in events(path))
    assert start < 0.2 and end < 1 and 60.7 < next_start < 61


def test_stopping_a_live_run_keeps_its_lines(video):
    data = video.read_bytes()
    command = [*COMMAND, "mvextract", "-", "--to", "events", "-o", "events.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(data[: len(data) * 3 // 4])
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while (
            not any(part.stat().st_size for part in Path().glob(".cvtool-*")) and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        process.terminate()
        assert process.wait() == 143
    assert spans([json.loads(Path("events.jsonl").read_text().splitlines()[0])]) == [BURSTS[0]]


def test_results_may_go_beside_the_video_and_keep_their_numbers_after_damage(frames):
    data = bytearray(write_video("a.h264", frames[:60], rate=25, options={"g": "10", "bf": "0"}).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 400] = b"\xff" * 400
    Path("a.h264").write_bytes(data)
    for format in ("npz", "mv-extractor"):
        cvtool("mvextract", "a.h264", "--to", format, "-o", ".", status=3)
    kept, types = np.load("a.npz"), Path("frame_types.txt").read_text().split()
    assert [number for number, kind in enumerate(types) if kind != "?"] == kept[
        "frames"
    ].tolist() and "?" in types
    assert kept["times"] == pytest.approx(kept["frames"] / 25)
