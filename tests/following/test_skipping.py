import os
import threading
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from cvtool.media.sampling import Sampling
from cvtool.media.video import Video
from cvtool.motion.passage import shots_of
from cvtool.predict import skipping
from cvtool.predict.overlaps import boxes_of
from cvtool.regions import mask_iou
from tests.following.support import RATE, SIZE, Oracle, Stage, follow, jobs, line
from tests.motion.scenes import ENCODINGS, photo
from tests.support import write_video

CODECS = ENCODINGS | {
    "all intra": ("mp4", "libx264", {"g": "1"}),
    "short groups": ("mp4", "libx264", {"g": "4"}),
}


@pytest.fixture(scope="module")
def swerving():
    """A path that no straight line between two runs would follow."""
    return Stage([(40 + 3 * n, 60 + 22 * np.sin(n / 5)) for n in range(41)])


def worst_error(records, oracle):
    return max(np.abs(boxes_of(r.objects) - boxes_of(oracle.objects(r.frame))).max() for r in records)


@pytest.mark.parametrize("codec", CODECS)
def test_boxes_follow_the_vectors_between_few_runs(codec, swerving):
    suffix, encoder, options = CODECS[codec]
    oracle = Oracle(swerving)
    records = follow(write_video(f"a.{suffix}", swerving.frames, encoder, rate=RATE, options=options), oracle)
    assert [(r.frame, r.time) for r in records] == [(n, n / RATE) for n in range(41)]
    assert sorted(oracle.seen) == [r.frame for r in records if not r.carried]
    assert len(oracle.seen) <= 7
    assert worst_error(records, oracle) < 3


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_boxes_and_masks_are_carried_in_the_upright_picture(turns, swerving):
    oracle = Oracle(swerving, masks=True, turns=turns)
    records = follow(write_video("a.mp4", swerving.frames, rate=RATE, rotation=90 * turns), oracle)
    assert len(oracle.seen) <= 7
    assert worst_error(records, oracle) < 3
    assert min(mask_iou(r.objects[0].mask, oracle.objects(r.frame)[0].mask) for r in records) > 0.85


def test_frames_that_are_left_out_still_give_their_motion(swerving):
    oracle = Oracle(swerving)
    records = follow(write_video("a.mp4", swerving.frames, rate=RATE), oracle, every=3)
    assert [r.frame for r in records] == list(range(0, 41, 3))
    assert len(oracle.seen) <= 7
    assert worst_error(records, oracle) < 3


def test_an_object_comes_in_and_goes_out_when_it_does():
    stage = Stage(line((-60, 60), (335, 60), 80))
    oracle = Oracle(stage, masks=True)
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), oracle)
    assert [len(r.objects) for r in records] == [len(oracle.objects(n)) for n in range(80)]
    fits = [mask_iou(r.objects[0].mask, oracle.objects(r.frame)[0].mask) for r in records if r.objects]
    assert np.mean(fits) > 0.9
    assert len(oracle.seen) < 30


@pytest.mark.parametrize(("max_gap", "runs"), [(1, [0, 20, 40]), (0.75, [0, 15, 30, 45]), (60, [0])])
def test_a_still_noisy_scene_runs_once_in_each_gap(max_gap, runs):
    stage, random = Stage([(40, 40)] * 50), np.random.default_rng(0)
    frames = [
        (each + random.normal(0, 3, (*SIZE[::-1], 1))).clip(0, 255).astype("u1") for each in stage.frames
    ]
    oracle = Oracle(stage)
    records = follow(write_video("a.mp4", frames, rate=RATE), oracle, max_gap=max_gap)
    assert sorted(oracle.seen) == runs
    assert worst_error(records, oracle) == 0


def test_an_object_that_appears_for_a_moment_is_seen_for_just_that_moment():
    stage = Stage([(200, 40)] * 20, [None] * 7 + [(40, 90)] * 4 + [None] * 9)
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Oracle(stage), max_gap=60)
    assert [r.frame for r in records if len(r.objects) == 2] == [7, 8, 9, 10]


def test_a_drift_too_slow_for_vectors_forces_a_run():
    stage = Stage([None] * 100)
    start, end = stage.frames[0].astype(float), np.array(photo("coffee", SIZE))
    frames = [(start + (end - start) * n / 400).astype("u1") for n in range(100)]
    oracle = Oracle(stage)
    follow(write_video("a.mp4", frames, rate=RATE), oracle, max_gap=60)
    assert 2 <= len(oracle.seen) <= 8


@pytest.mark.parametrize("options", [{}, {"x264-params": "scenecut=0"}])
def test_nothing_is_carried_or_tracked_across_a_cut(options):
    stage = Stage(line((40, 40), (80, 40), 20))
    frames = stage.frames[:9] + [255 - frame for frame in stage.frames[9:]]
    records = follow(write_video("a.mp4", frames, rate=RATE, options=options), Oracle(stage), track=True)
    assert not records[8].carried
    assert not records[9].carried
    assert [r.objects[0].track_id for r in records] == [1] * 9 + [2] * 11


@pytest.mark.parametrize("is_pan", [True, False])
def test_fast_movement_is_no_cut(is_pan):
    thing = np.array(photo("gravel", (24, 12))).repeat(16, 0).repeat(16, 1)[:, : SIZE[0]]
    if not is_pan:  # nothing but the thing has vectors, for the ground is painted anew in each frame
        thing[:, :100] = thing[:, 220:] = 0
    frames = [np.roll(thing, 16 * n, 1) // 2 + (0 if is_pan else 12 * n) for n in range(6)]
    video = Video(write_video("a.mp4", frames, options={"bf": "0", "x264-params": "merange=32"}).open("rb"))
    assert [shot.passage.is_cut for shot in shots_of(video, Sampling())] == [True] + [False] * 5


def test_a_live_stream_is_answered_before_it_ends_and_as_its_file_is():
    stage = Stage([(40, 60)] * 30 + line((40, 60), (140, 60), 30))
    options = {"tune": "zerolatency"}
    path = write_video("a.ts", stage.frames, rate=RATE, options=options)
    os.mkfifo("live")
    answered = threading.Event()

    def send():
        with open("live", "wb") as pipe:
            pipe.write(path.read_bytes())
            pipe.flush()
            answered.wait(20)

    sender = threading.Thread(target=send)
    sender.start()
    for _, results in jobs(["live"], Oracle(stage), track=True, workers=4):
        live = [result.record for result in islice(results, 35)]
        assert sender.is_alive()
        answered.set()
        live += [result.record for result in results]
    from_file = follow(path, Oracle(stage), track=True, workers=1)
    assert [(r.carried, r.objects) for r in live] == [(r.carried, r.objects) for r in from_file]


def test_held_frames_are_bounded(swerving, monkeypatch):
    monkeypatch.setattr(skipping, "_MOST_HELD_PIXELS", 4 * SIZE[0] * SIZE[1])
    oracle = Oracle(swerving)
    follow(write_video("a.mp4", swerving.frames, rate=RATE), oracle)
    assert max(after - before for before, after in pairwise(sorted(oracle.seen))) == 4


def test_images_and_bad_inputs_among_videos(swerving):
    whole = write_video("a.mkv", swerving.frames, rate=RATE, options={"bf": "0"}).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) * 4 // 5])
    Path("empty.mp4").touch()
    pictures = [Image.fromarray(frame) for frame in swerving.frames[:3]]
    pictures[0].save("a.png")
    pictures[0].save("a.gif", save_all=True, append_images=pictures[1:])
    cut, empty, image, animation = (
        [result.record for result in results]
        for _, results in jobs(["cut.mkv", "empty.mp4", "a.png", "a.gif"], Oracle(swerving), track=True)
    )
    assert len(cut) > 10
    assert [r.frame for r in cut[:-1]] == list(range(len(cut) - 1))
    assert "cut short" in cut[-1].error
    assert [r.error for r in empty] == ["the file is empty"]
    assert [(r.carried, r.objects[0].track_id) for r in image] == [(False, None)]
    assert [(r.carried, r.objects[0].track_id) for r in animation] == [(False, 1)] * 3


def test_segments_are_reused_only_while_nothing_moves():
    class Segmenter:
        def predict(self, record, frame):
            record.segments = []

    stage = Stage([(40, 60)] * 10 + line((44, 60), (80, 60), 10))
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Segmenter())
    assert [r.frame for r in records if r.carried] == list(range(1, 10))


@pytest.mark.parametrize("max_gap", [1, 60])
@pytest.mark.parametrize("start", [1, 27])
@pytest.mark.parametrize(("size", "corner"), [((8, 8), (100, 100)), ((12, 12), (308, 180))])
def test_a_small_object_that_stays_a_second_is_seen(size, corner, start, max_gap):
    stage = Stage([None] * start + [corner] * RATE + [None] * (32 - start), size=size)
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Oracle(stage), max_gap=max_gap)
    reported = [r.frame for r in records if r.objects]
    assert any(r.objects for r in records if not r.carried)
    assert np.allclose([reported[0], reported[-1]], [start, start + RATE - 1], atol=RATE / 2)


def test_an_object_that_stays_through_a_pause_in_the_recording_is_seen():
    stage = Stage([None] * 2 + [(100, 100)] * 12 + [None] * 3, size=(12, 12))
    path = write_video("a.mkv", stage.frames, times=[n / RATE + 2 * (n >= 14) for n in range(17)])
    assert [r.frame for r in follow(path, Oracle(stage)) if r.objects][-1:] == [13]


def test_nothing_is_carried_or_tracked_across_a_change_of_resolution(swerving):
    wider = [np.pad(frame, ((0, 30), (0, 50), (0, 0))) for frame in swerving.frames[15:]]
    parts = (write_video("part.ts", some, rate=RATE).read_bytes() for some in (swerving.frames[:15], wider))
    Path("a.ts").write_bytes(b"".join(parts))
    oracle = Oracle(swerving, masks=True)
    records = follow("a.ts", oracle, track=True)
    assert [(r.width, r.objects[0].track_id) for r in records] == [(320, 1)] * 15 + [(370, 2)] * 26
    assert {14, 15} <= {*oracle.seen} and len(oracle.seen) < 12
    assert worst_error(records, oracle) < 3


def test_a_number_outlasts_damage_and_nothing_is_carried_over_it():
    stage = Stage(line((20, 60), (140, 60), 50))
    whole = write_video("a.ts", stage.frames, rate=RATE, options={"g": "10", "bf": "0"}).read_bytes()
    with av.open("a.ts") as container:
        middle = [packet.pos for packet in container.demux()][24]
    Path("a.ts").write_bytes(whole[:middle] + whole[middle + 188 :])
    *records, last = follow("a.ts", Oracle(stage), track=True)
    ((before, after),) = [pair for pair in pairwise(records) if pair[1].frame > pair[0].frame + 1]
    assert "frames are lost" in last.error
    assert not before.carried and not after.carried
    assert {r.objects[0].track_id for r in records} == {1}
