"""`mvextract --resume` goes on in the middle of a video."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.motion.scenes import steady_pan
from tests.support import write_video
from tests.unattended.support import content

# The real command, with a bookmark at every segment and small pieces in archives, killed at frame DIE_AT.
HASTY = """
import os, signal
from cvtool.batch import bookmarks, motion_jobs
from cvtool.cli.main import main
from cvtool.formats.motion import archive

def frame_record(path, frame, real=motion_jobs.frame_record, first_process=os.getpid()):
    if frame.index >= int(os.environ["DIE_AT"]):
        os.kill(first_process, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    return real(path, frame)

bookmarks.SECONDS_APART, archive._BULK, motion_jobs.frame_record = 0, 4096, frame_record
main()
"""
MOVING = steady_pan(45, (2, -1), size=(96, 64))
# Segments start after frames 50 and 100: in the first movement, and between the two.
FRAMES = MOVING[:1] * 25 + MOVING + MOVING[-1:] * 40 + MOVING[::-1][:30]


def mvextract(*arguments, die_at=None):
    """How many frames it wrote."""
    done = subprocess.run(
        [sys.executable, "-c", HASTY, "mvextract", "a.mkv", "--resume", "-v", *arguments],
        env=os.environ | {"DIE_AT": str(die_at or 1000)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == (-signal.SIGKILL if die_at else 0), done.stderr
    return None if die_at else int(re.search(r"(\d+) frames", done.stderr)[1])


@pytest.fixture(autouse=True)
def _video():
    times = [number / 25 + 0.02 * (number % 3 == 1) + 7 for number in range(len(FRAMES))]
    write_video("a.mkv", FRAMES, times=times, options={"g": "25", "sc_threshold": "0"}, rotation=90)


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        (["--fps", "3"], ".jsonl"),
        (["--to", "events"], ".jsonl"),
        (["--every", "7"], ".csv"),
        (["--to", "grid", "--accumulate"], ".npz"),
        (["--to", "npz", "--reencode"], ".npz"),
        (["--to", "mv-extractor"], ""),
    ],
)
def test_a_killed_run_goes_on_in_the_video_and_ends_as_an_unbroken_one(options, suffix):
    for frame in (70, 120) if "events" in options or "npz" in options else (120,):
        mvextract(*options, "-o", f"out{suffix}", die_at=frame)
    rest = mvextract(*options, "-o", f"out{suffix}")
    assert rest < 0.3 * mvextract(*options, "-o", f"unbroken{suffix}")
    assert content(f"out{suffix}") == content(f"unbroken{suffix}") != b""
    assert not list(Path().rglob("frames-*"))


@pytest.mark.parametrize(
    ("output", "harmed"),
    [("out.jsonl", "fresh-*"), ("out.npz", "*/vectors"), ("out.npz", "*/bookmark"), ("out.jsonl", None)],
)
def test_a_video_starts_over_if_it_has_changed_or_its_work_is_torn(output, harmed):
    mvextract("-o", output, die_at=120)
    if harmed:
        os.truncate(next(Path(f".{output}.cvtool").glob(harmed)), 50)
    else:
        os.utime("a.mkv", (0, 0))
    assert mvextract("-o", output) == mvextract("-o", f"unbroken-{output}")
    assert content(output) == content(f"unbroken-{output}")
