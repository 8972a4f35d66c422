"""Run folders that are taken, foreign or full, and videos that are unreadable, too many or gone."""

import errno
import multiprocessing
import os
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
from torch.nn.modules.module import register_module_forward_pre_hook

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, Stopped
from cvtool.training import run_folder
from cvtool.training.batches import Batches
from cvtool.training.data import Limit
from cvtool.training.run_folder import RunFolder
from cvtool.training.settings import Settings
from cvtool.training.state import State, read_state
from cvtool.training.video import videos
from tests.support import cvtool
from tests.training import running
from tests.video.samples import save_videomae, sliding_clips


def train(listener=None, task="action", overwrite=False, **chosen):
    return running.train(task, "clips", "run", listener, not overwrite, overwrite, model="mae", **chosen)


@pytest.fixture
def clips():
    save_videomae("mae")
    return sliding_clips("clips", (("train", 3), ("val", 2)))


def test_a_second_run_is_refused_before_it_reads_anything():
    with RunFolder(Path("runs/first"), resume=False, overwrite=False):
        for option in ([], ["--resume"], ["--overwrite"]):
            refusal = cvtool("finetune", "segment", "absent", "-o", "runs/first", *option, status=1).stderr
            assert (
                refusal
                == "cvtool: another run is writing to runs/first; wait for it, or choose another folder\n"
            )
    assert not os.listdir()


@pytest.mark.parametrize("name", ["model.safetensors", "model.json", "state.safetensors", "report.html"])
def test_files_of_other_programs_are_never_replaced(name):
    Path(name).write_text("{}")
    with pytest.raises(CvtoolError, match=f"{name} is not from a run"):
        RunFolder(Path(), resume=False, overwrite=True)


def test_overwriting_keeps_what_else_is_in_the_folder(clips):
    train(epochs=2)
    Path("run/notes.txt").write_text("mine"), os.remove("run/model.json")
    train(epochs=1, overwrite=True)
    assert Path("run/notes.txt").exists() and Path("run/history.jsonl").read_text().count("\n") == 1


def test_a_full_disk_is_one_line_and_the_run_resumes(clips, monkeypatch):
    def fill_disk(line):
        monkeypatch.setattr(
            run_folder, "atomic_file", Mock(side_effect=OSError(errno.ENOSPC, "No space left"))
        )

    with pytest.raises(CvtoolError, match=r"^cannot write run/state.safetensors: No space left; --resume"):
        train(Mock(epoch_done=fill_disk), epochs=3)
    monkeypatch.setattr(run_folder, "atomic_file", atomic_file)
    train()
    assert Path("run/history.jsonl").read_text().count("\n") == 3


def test_a_time_limit_on_resuming_steps_back_by_the_tasks_own_length(clips, monkeypatch):
    with pytest.raises(Stopped):
        train(Mock(epoch_done=Mock(side_effect=Stopped(2))))
    with RunFolder(Path("run"), resume=True, overwrite=False) as folder:
        before = read_state(folder)[0].progress
    loop = Mock(side_effect=Stopped(2))
    monkeypatch.setattr("cvtool.training.finetune.Loop", loop)
    with pytest.raises(Stopped):
        train(max_time=100)
    (state,) = (each for each in loop.call_args.args if isinstance(each, State))
    assert state.progress == before / 2 > 0


@pytest.fixture
def _spawning_by_default():
    """As on macOS. A task cannot be pickled."""
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    yield
    multiprocessing.set_start_method(usual, force=True)


def test_validation_starts_no_second_team_of_threads(clips):
    threads = set()
    with register_module_forward_pre_hook(lambda layer, inputs: threads.add(threading.current_thread())):
        train(epochs=1)
    assert threads == {threading.current_thread()}


def test_an_error_in_a_loader_stays_one_line(_spawning_by_default):
    task = Mock(epoch=[0], batch=Mock(side_effect=CvtoolError("a.png: gone")))
    with pytest.raises(CvtoolError, match=r"^a\.png: gone$"):
        next(Batches(task, None, 1, seed=0).starting_at(0, workers=1, pinned=False))


def test_unreadable_videos_take_no_place_in_validation():
    folder = sliding_clips("clips", (("all", 5),)) + "/all"
    for number in range(40):
        Path(folder, f"sliding/broken-{number}.mp4").write_text(str(number))
    for seed in range(3):
        data = videos.read_labelled(folder, Settings(task="action", seed=seed), 1)
        assert sorted(record.labels[0].label for record in data.val) == ["<still>", "sliding"]
        assert (len(data.train), data.skipped) == (8, 40)


def test_checking_stops_in_time_with_every_class_and_can_be_repeated(monkeypatch, caplog):
    sliding_clips("clips", (("train", 6), ("val", 3)))
    monkeypatch.setattr(videos, "_FEWEST_CHECKED", 1)
    data = videos.read_labelled("clips", Settings(task="action"), 1, Limit(deadline=0))
    assert (len(data.train), len(data.val), len(data.classes)) == (4, 4, 2) and "8 of the 18" in caplog.text
    again = videos.read_labelled("clips", Settings(task="action"), 2, Limit(files=data.checked_files))
    assert (again.train, again.val) == (data.train, data.val)


@pytest.mark.parametrize("task", ["action", "pretrain"])
def test_training_goes_on_when_videos_are_deleted(task, clips, caplog):
    def delete(*step):
        for file in Path("clips").glob("*/sliding/0.mp4"):
            file.unlink()

    assert train(Mock(step_done=delete), task, epochs=3)["best_epoch"]
    assert all(f"{part}/sliding/0.mp4" in caplog.text for part in ("train", "val"))
    assert Path("run/report.html").exists()
