"""`cvtool mvextract`: accuracy, speed against mv-extractor, and memory.

Arguments pick sections: accuracy, files, folder, formats, memory.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.footage import repeated
from benchmarks.harness import CVTOOL, ROOT, at_least, at_most, data, measure, peer_environment, side_by_side
from cvtool.formats.motion.registry import MOTION_FORMATS
from tests.motion.scenes import BURSTS, ENCODINGS, bursts, pan, steady_pan
from tests.support import write_video

MVEXTRACT = [*CVTOOL, "mvextract"]
# The samples that mv-extractor can read: H.264 and MPEG-4.
FOLDER = ("h264_*.mp4", "h264_*.mov", "mpeg4_*.avi")


def accuracy():
    for texture, speed in (("gravel", 1), ("astronaut", 1), ("coffee", 2.5)):
        scene = pan(texture=texture, speed=speed)
        videos = {
            name: write_video(f"{name}.{suffix}", scene.frames, codec, rate=25, options=options)
            for name, (suffix, codec, options) in ENCODINGS.items()
        }
        turned = [np.rot90(frame, -1) for frame in scene.frames]
        videos["rotation tag"] = write_video("rotated.mp4", turned, rate=25, rotation=90)
        videos["MPEG-4 at 200 kbit/s"] = write_video("starved.mp4", scene.frames, "mpeg4", rate=25)
        for name, video in videos.items():
            measure([*MVEXTRACT, video, "--to", "grid", "-o", "grid.npz", "--overwrite"])
            valid, right, valid_on_object, right_on_object = scene.score(np.load("grid.npz"))
            at_least(f"{texture}, {name}: valid cells", min(valid, valid_on_object), 0.7)
            at_least(f"{texture}, {name}: of those, within 1 px", min(right, right_on_object), 0.9)
    for noise in (2, 4, 10, 20):
        video = write_video("bursts.mp4", bursts(noise), rate=25, options={"g": "20"})
        lines = subprocess.check_output([*MVEXTRACT, video, "--to", "events"]).splitlines()
        spans = [(event["start"], event["end"]) for event in map(json.loads, lines)]
        error = np.abs(np.subtract(spans, BURSTS)).max() if len(spans) == len(BURSTS) else np.inf
        at_most(f"noise {noise}: {len(spans)} events, worst error in seconds", error, 0.3)


def files():
    bunny, people = data("video/h264_720p_bunny.mp4"), data("video/h264_main_people.mp4")
    for video in (bunny, repeated(bunny, 10, "bunny×10.mp4"), repeated(people, 5, "people×5.mp4")):
        print(f"{video.name} to files")
        formats = {to: [*MVEXTRACT, video, "--to", to, "-o", "out/"] for to in ("npz", "mv-extractor")}
        best = side_by_side(
            {"extract_mvs": [peer() / "extract_mvs", video, "-s", "-d", "out"], **formats}, clear
        )
        for to in formats:
            at_least(f"{video.name}, {to}: times as fast", best["extract_mvs"].seconds / best[to].seconds, 2)


def folder():
    Path("videos").mkdir()
    for video in (video for pattern in FOLDER for video in data("video").glob(pattern)):
        for copy in range(2):
            shutil.copy(video, f"videos/{copy}-{video.name}")
    videos = sorted(Path("videos").iterdir())
    library = [peer() / "python", ROOT / "benchmarks/peers/mv_extractor_library.py"]
    best = side_by_side(
        {
            "VideoCap": [*library, 1, *videos],
            "VideoCap in a process per core": [*library, os.cpu_count(), *videos],
            "jsonl": [*MVEXTRACT, "videos"],
            "npz": [*MVEXTRACT, "videos", "--to", "npz", "-o", "out"],
        },
        clear,
    )
    frames = len(subprocess.check_output([*MVEXTRACT, "videos"]).splitlines())
    print("  frames per second:", {name: round(frames / cost.seconds) for name, cost in best.items()})
    for name in ("VideoCap", "VideoCap in a process per core"):
        for to in ("jsonl", "npz"):
            at_least(f"a folder, {to}: times as fast as {name}", best[name].seconds / best[to].seconds, 1.3)


def formats():
    video = repeated(data("video/h264_baseline_cars.mp4"), 3, "cars×3.mp4")
    print(f"{video.name}, 1,131 frames")
    commands = {to: [*MVEXTRACT, video, "--to", to, "-o", "out/a"] for to in MOTION_FORMATS}
    commands["jsonl, re-encoded"] = [*MVEXTRACT, video, "--reencode"]
    commands |= {f"{to}, one thread": [*commands[to], "--threads", 1] for to in ("jsonl", "grid")}
    side_by_side(commands, clear)


def memory():
    """Small pictures, so that an hour is quick, and so that a leak per frame is not lost among buffers."""
    moving = steady_pan(10, (2, 1), (96, 64))
    clip = write_video("clip.mp4", moving + moving[-1:] * 90, rate=25, options={"g": "50"})
    short, long = (repeated(clip, minutes * 15, f"{minutes}.ts") for minutes in (10, 60))
    for to in MOTION_FORMATS:
        is_stream = to in ("jsonl", "csv", "events")
        costs = []
        for video in (short, long):
            clear()
            piped = ["/bin/sh", "-c", f'cat {video} | "$@"', "sh", *MVEXTRACT, "-"]
            command = piped if is_stream else [*MVEXTRACT, video, "-o", "out"]
            costs.append(measure([*command, "--to", to]))
        print(f"  {to}{', piped' * is_stream}: 10 minutes {costs[0]}; an hour {costs[1]}")
        at_most(
            f"{to}: memory for an hour over that for 10 minutes", costs[1].megabytes / costs[0].megabytes, 1.1
        )


def peer():
    return peer_environment("mv-extractor", "motion-vector-extractor")


def clear():
    shutil.rmtree("out", ignore_errors=True)


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "cvtool", quiet=1)  # as installing does, and has done for the peer
    sections = {section.__name__: section for section in (accuracy, files, folder, formats, memory)}
    os.environ["CVTOOL_TEST_DATA"] = str(data("."))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or sections:
            sections[name]()
