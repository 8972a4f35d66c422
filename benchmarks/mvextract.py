"""`cvtool mvextract`: accuracy and memory. Its speed is in `movies`.

Arguments pick sections: accuracy, memory.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.footage import repeated
from benchmarks.harness import CVTOOL, at_least, at_most, data, measure
from cvtool.formats.motion.registry import MOTION_FORMATS
from tests.motion.scenes import BURSTS, ENCODINGS, bursts, pan, steady_pan
from tests.support import write_video

MVEXTRACT = [*CVTOOL, "mvextract"]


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


def clear():
    shutil.rmtree("out", ignore_errors=True)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (accuracy, memory)}
    os.environ["CVTOOL_TEST_DATA"] = str(data("."))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or sections:
            sections[name]()
