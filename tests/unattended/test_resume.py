"""--resume, held against an unbroken run over the same files."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cvtool.api.model import Model, VideoOptions
from cvtool.backends.hardware import Hardware
from cvtool.batch.frame_memo import FrameMemo, remembering
from cvtool.batch.inputs import Inputs
from tests.support import cvtool, write_video
from tests.unattended.quick import BrightPixels
from tests.unattended.support import QUICK, content, quick, save, save_video

KILLED = -signal.SIGKILL
ODD_NAME = os.fsdecode(b"in/caf\xe9\n.png")
JSONL = ("detect", "in", "-o", "out.jsonl", "--resume")


@pytest.fixture(autouse=True)
def _inputs():
    save("in/a-empty.png", count=0)
    for seed, name in enumerate(["in/b.jpg", "in/b.png", ODD_NAME, "in/sub/d.png", "in/z.png"]):
        save(name, seed)


def paths(file="out.jsonl"):
    return [json.loads(line)["path"] for line in Path(file).read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("command", "format", "suffix"),
    [
        ("detect", "jsonl", ".jsonl"),
        ("detect", "csv", ".csv"),
        ("detect", "paths0", ".txt"),
        ("detect", "coco", ".json"),
        ("detect", "yolo", ""),
        ("detect", "crops", ""),
        ("detect", "overlay", ""),
        ("instances", "masks", ""),
        ("embed", "npz", ".npz"),
    ],
)
def test_kills_and_changes_end_in_the_output_of_an_unbroken_run(command, format, suffix):
    save_video("in/m.mp4")
    arguments = (command, "in", "--to", format, "--resume", "-o")
    for call in (4,) if format == "paths0" else (4, 7):  # how far that reads into a video is up to chance
        quick(*arguments, f"out{suffix}", DIE_AT=call, status=KILLED)
    quick(*arguments, f"out{suffix}")
    save("in/c-new.png", 8)
    save("in/z.png", 9, count=1)
    assert sorted(quick(*arguments, f"out{suffix}").calls) == ["in/c-new.png None", "in/z.png None", "load"]
    quick(*arguments, f"unbroken{suffix}")
    assert content(f"out{suffix}") == content(f"unbroken{suffix}")
    assert not list(Path().rglob("*.part"))


@pytest.mark.parametrize(
    ("format", "suffix"), [("csv", ".csv"), ("events", ".jsonl"), ("grid", ""), ("mv-extractor", "")]
)
def test_mvextract_does_only_new_and_changed_videos(format, suffix):
    arguments = ("mvextract", "in", "--to", format, "--resume", "-v", "-o")
    save_video("in/b.mp4"), save_video("in/c.mp4")
    cvtool(*arguments, f"out{suffix}")
    save_video("in/a.mp4", 9), save_video("in/c.mp4", 6)
    assert "2 inputs, 15 frames, 1 done before" in cvtool(*arguments, f"out{suffix}").stderr
    cvtool(*arguments, f"unbroken{suffix}")
    assert content(f"out{suffix}") == content(f"unbroken{suffix}")


def test_with_nothing_to_do_no_model_is_loaded_and_nothing_is_written():
    quick(*JSONL[:-1])
    before = os.stat("out.jsonl")
    run = quick("detect", os.path.abspath("in"), *JSONL[2:], "--threads", 1)
    assert (run.calls, run.stderr, os.stat("out.jsonl")) == ([], "", before)
    assert sum(map(len, content(".out.jsonl.cvtool").values())) < 2000  # results are not kept twice


def test_a_long_video_goes_on_where_it_stopped():
    save_video("long.mp4", 40)
    arguments = ("detect", "long.mp4", "-o", "out.mp4", "--resume", "--threads", 1)
    quick(*arguments, DIE_AT=30, status=KILLED)
    assert len(quick(*arguments).calls) < 15
    assert "the input was long.mp4" in quick("detect", "in/b.png", *arguments[2:], status=2).stderr


def test_skipping_and_tracking_go_on_as_if_never_killed():
    frames = np.zeros((60, 96, 160, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[8:40, 2 * number :][:, :32] = frame[56:88, 120 - number :][:, : 32 * (number > 20)] = 255
    arguments = ("detect", write_video("a.mp4", frames), "--skip-still", "--track", "--resume", "-o")
    unbroken = quick(*arguments, "unbroken.jsonl", "--threads", 1)
    quick(*arguments, "out.jsonl", "--threads", 1, DIE_AT=len(unbroken.calls) // 2, status=KILLED)
    assert 1 < len(quick(*arguments, "out.jsonl", "--threads", 2).calls) < len(unbroken.calls)
    assert content("out.jsonl") == content("unbroken.jsonl")
    assert b'"carried"' in content("out.jsonl") and b'"track_id":2' in content("out.jsonl")


def test_deleted_inputs_are_kept_in_their_place_and_failed_ones_are_retried():
    Path("in/broken.png").write_text("no picture")
    Path("in/broken-too.png").write_text("no picture")
    quick(*JSONL, status=3)
    assert "broken.png" in quick(*JSONL, status=3).stderr
    os.remove("in/b.png"), os.remove("in/broken-too.png")
    save("in/broken.png"), save("in/b.bmp")
    quick(*JSONL)
    assert paths()[:5] == ["in/a-empty.png", "in/b.bmp", "in/b.jpg", "in/b.png", "in/broken.png"]
    assert len(paths()) == 8 and b"error" not in content("out.jsonl")


def test_a_list_of_new_files_adds_to_the_output():
    listed = ("detect", "--files-from", "-", *JSONL[2:])
    quick(*listed, stdin=b"in/z.png\n")
    assert quick(*listed, stdin=b"in/b.png\nin/b.png\n").calls == ["load", "in/b.png None"]
    assert paths() == ["in/b.png", "in/z.png"]


def test_a_file_that_grows_while_it_is_read_is_done_again():
    quick(*JSONL, TOUCH="in/b.png")
    assert quick(*JSONL).calls == ["load", "in/b.png None"]


@pytest.mark.parametrize(
    ("change", "variables", "named"),
    [
        (["--threshold", "0.3"], {}, "--threshold was not given and is now 0.3"),
        (["--to", "csv"], {}, "--to was jsonl and is now csv"),
        (["-m", "detr-resnet-101"], {}, "--model was detr-resnet-50 and is now detr-resnet-101"),
        ([], {"WEIGHTS": 2}, "checksum of the model"),
    ],
)
def test_other_options_are_refused_by_name(change, variables, named):
    quick(*JSONL)
    before = content("out.jsonl")
    assert named in quick(*JSONL, *change, status=2, **variables).stderr
    assert content("out.jsonl") == before
    os.remove("out.jsonl")
    assert len(quick(*JSONL, *change, **variables).calls) == 7


@pytest.mark.parametrize("torn", ["out.jsonl", ".out.jsonl.cvtool/journal.jsonl"])
def test_a_torn_last_line_is_repaired(torn):
    quick(*JSONL)
    whole = content("out.jsonl")
    for damaged in (lambda text: text[:-60], lambda text: text + b'{"path": "in'):
        Path(torn).write_bytes(damaged(content(torn)))
        assert len(quick(*JSONL).calls) <= 2
        assert content("out.jsonl") == whole


def test_corrections_are_never_lost():
    quick(*JSONL)
    Path("out.jsonl").write_bytes(edited := content("out.jsonl").replace(b"bright", b"white", 1))
    assert "has changed" in quick(*JSONL, status=1).stderr and content("out.jsonl") == edited
    yolo = ("detect", "in", "--to", "yolo", "-o", "set", "--resume")
    quick(*yolo)
    Path("set/labels/z.txt").write_text("corrected")
    save("in/new.png")
    quick(*yolo)
    assert content("set/labels/z.txt") == b"corrected" and content("set/labels/new.txt")


def test_a_copy_of_the_output_with_its_state_can_be_resumed():
    quick(*JSONL)
    Path("copy").mkdir()
    shutil.copyfile("out.jsonl", "copy/out.jsonl")
    shutil.copytree(".out.jsonl.cvtool", "copy/.out.jsonl.cvtool")
    assert quick("detect", "in", "-o", "copy/out.jsonl", "--resume").calls == []


def test_a_missing_picture_is_made_again():
    overlay = ("detect", "in", "--to", "overlay", "-o", "out", "--resume")
    quick(*overlay)
    os.remove("out/z.png")
    assert quick(*overlay).calls == ["load", "in/z.png None"]


def test_overwrite_replaces_only_what_cvtool_wrote():
    crops = ("detect", "in", "--to", "crops", "-o", "out", "--overwrite")
    quick(*crops)
    Path("out/notes.txt").write_text("mine")
    save("in/z.png", count=1)
    quick(*crops)
    assert [path.name for path in Path("out").glob("[nz]*") if path.name != "notes.txt"] == ["z_1_bright.png"]
    for name, why in (("out/z_1_bright.png", "has changed"), ("out/b_9_dog.png", "not cvtool's")):
        Path(name).write_text("mine")
        run = quick(*crops, status=1)
        assert why in run.stderr and run.calls == [] and content(name) == content("out/notes.txt") == b"mine"


def test_a_run_without_resume_does_not_wipe_the_state_of_one_with_it():
    quick("detect", "in/sub", "--to", "overlay", "-o", "out", "--resume")
    assert "--resume" in quick("detect", "in/z.png", "--to", "overlay", "-o", "out", status=1).stderr


def test_a_second_run_on_the_same_output_exits_at_once():
    arguments = ["detect", "--files-from", "-", "-o", "out.jsonl"]
    with subprocess.Popen(
        [*QUICK, *arguments], stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as first:
        first.stdin.write(b"missing.png\n")
        first.stderr.readline()
        assert "another run is writing out.jsonl" in quick(*JSONL, status=1).stderr
        first.stdin.close()
    assert first.returncode == 3 and paths() == ["missing.png"]


def test_a_later_version_of_the_state_is_refused():
    quick(*JSONL)
    state = Path(".out.jsonl.cvtool/state.json")
    state.write_text(json.dumps(json.loads(state.read_text()) | {"version": 99}))
    assert "later cvtool" in quick(*JSONL, status=1).stderr


def test_one_picture_leaves_nothing_beside_its_output():
    quick("detect", "in/b.png", "-o", "out.png")
    assert sorted(os.listdir()) == ["calls.log", "in", "out.png"]


def test_a_run_with_no_lines_has_an_output_and_is_not_repeated():
    arguments = ("detect", "in/a-empty.png", "--to", "paths", "-o", "out.txt", "--resume")
    quick(*arguments)
    assert content("out.txt") == b"" and quick(*arguments).calls == []


def test_an_output_restored_from_a_backup_is_made_whole():
    quick(*JSONL)
    backup = content("out.jsonl")
    save("in/c.png")
    quick(*JSONL)
    whole = content("out.jsonl")
    Path("out.jsonl").write_bytes(backup)
    quick(*JSONL)
    assert content("out.jsonl") == whole


def test_an_overwrite_that_was_killed_leaves_nothing_stale_once_resumed():
    crops = ("detect", "in", "--to", "crops", "-o", "out")
    quick(*crops)
    save("in/z.png", count=1)
    quick(*crops, "--overwrite", DIE_AT=2, status=KILLED)
    quick(*crops, "--resume")
    assert [path.name for path in Path("out").glob("z*")] == ["z_1_bright.png"]


def test_the_labels_of_a_shortened_video_go_with_its_frames():
    voc = ("detect", "in/sub", "--to", "voc", "--resume", "-o")
    for frames in (3, 2):
        save_video("in/sub/m.mp4", frames)
        quick(*voc, "out")
    quick(*voc, "unbroken")
    assert content("out") == content("unbroken")


def test_results_are_not_taken_for_inputs():
    assert "subfolder" in quick("detect", "in", "--to", "crops", "-o", "in/", "--resume", status=2).stderr


def test_what_a_worker_has_answered_is_not_asked_again():
    save_video("long.mp4", 9)
    Path("state").mkdir()

    def answered():
        memo = FrameMemo(Path("state"))
        model = Model(BrightPixels(None), Hardware("cpu", "auto", 1))
        make_jobs = partial(model.jobs, options=VideoOptions(), through=partial(remembering, memo))
        with closing(memo.kept_for(make_jobs, Inputs(["long.mp4"]))) as jobs:
            return [result.record for result in next(jobs)[1]]

    assert answered() == answered() and content("calls.log").count(b"long.mp4") == 9
