"""Shards, Ray, quotas, and a bare environment."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvtool.batch.inputs import Shard
from cvtool.cores import cpu_quotas
from tests.support import COMMAND, cvtool
from tests.unattended.support import content, quick, save, save_video


@pytest.fixture(autouse=True)
def _inputs():
    for number in range(12):
        save(f"in/{number % 3}/{number}.png", number)
    save("in/0/0.jpg"), save_video("in/1/m.mp4", 6)


@pytest.mark.parametrize(("format", "suffix"), [("jsonl", "jsonl"), ("coco", "json")])
def test_merged_shards_are_the_run_of_one_process(format, suffix):
    for shard in range(3):
        assert (
            len(
                quick(
                    "detect", "in", "--shard", f"{shard}/3", "--to", format, "-o", f"{shard}.{suffix}"
                ).calls
            )
            > 1
        )
    quick("detect", "in", "--to", format, "-o", f"one.{suffix}")
    cvtool("convert", *(f"{shard}.{suffix}" for shard in range(3)), "--to", format, "-o", f"merged.{suffix}")
    assert content(f"merged.{suffix}") == content(f"one.{suffix}")


def test_shards_fill_one_folder():
    for shard in range(2):
        quick("detect", "in", "--shard", f"{shard}/2", "--to", "crops", "-o", "shared", "--resume")
    quick("detect", "in", "--to", "crops", "-o", "one")
    assert content("shared") == content("one")


@given(st.text(), st.integers(1, 9))
def test_each_name_is_in_one_shard(name, count):
    assert sum(Shard(number, count).holds(name) for number in range(count)) == 1


def test_shards_are_even_and_the_same_in_every_release():
    held = [number for number in range(9000) if Shard(0, 3).holds(f"cam/{number}.jpg")]
    assert 2850 < len(held) < 3150 and held[:5] == [1, 2, 9, 10, 18]


def children(pid):
    found = [
        int(child)
        for task in Path(f"/proc/{pid}/task").glob("*/children")
        for child in task.read_text().split()
    ]
    return found + [grandchild for child in found for grandchild in children(child)]


def test_ray_gives_the_same_records_though_a_worker_is_killed(cat):
    for number in range(24):
        cat.rotate(number * 15).save(f"in/2/cat{number}.jpg")
    arguments = ["detect", "in", "--size", "96", "--threshold", "0.3", "--threads", "1"]
    expected = cvtool(*arguments).stdout
    ray = [*COMMAND, *arguments, "--ray", "local"]
    with subprocess.Popen(ray, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as run:
        first = run.stdout.readline()
        family = children(run.pid)
        workers = [
            pid for pid in family if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::_Model")
        ]
        os.kill(workers[0], signal.SIGKILL)
        rest, stderr = run.communicate(timeout=120)
    assert (run.returncode, stderr, first + rest) == (0, b"", expected)


def test_a_bare_environment_is_enough_and_success_is_silent():
    cvtool("models", "pull", "detr-resnet-50")
    bare = {name: os.environ[name] for name in ("CVTOOL_CACHE", "PYTHONPATH")}
    run = cvtool(
        "detect", "in/0", "--size", 64, "-o", "out.jsonl", "--resume", env=bare, start_new_session=True
    )
    assert (run.stdout, run.stderr) == (b"", "")
    assert json.loads(content("out.jsonl").splitlines()[0])["model"] == "detr-resnet-50"


@pytest.mark.parametrize("option", ["device", "threads", "precision"])
def test_variables_set_options_and_the_command_line_wins(option):
    wrong = {f"CVTOOL_{option.upper()}": "wrong"}
    assert f"--{option}" in quick("detect", "in/0", status=2, **wrong).stderr
    assert quick("detect", "in/0", f"--{option}", 1 if option == "threads" else "auto", **wrong).records


@pytest.mark.parametrize(
    ("files", "quotas"),
    [
        ({"proc/self/cgroup": "0::/\n", "cpu.max": "150000 100000\n"}, [1.5]),
        (
            {"proc/self/cgroup": "0::/a/b\n", "a/b/cpu.max": "max 100000\n", "a/cpu.max": "200000 100000\n"},
            [2],
        ),
        (
            {
                "proc/self/cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n",
                "cpu/cpu.cfs_quota_us": "50000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
            },
            [0.5],
        ),
        ({"proc/self/cgroup": "1:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, []),
        ({}, []),
    ],
)
def test_cpu_quotas(files, quotas):
    for name, text in files.items():
        path = Path(name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert list(cpu_quotas(Path())) == quotas
