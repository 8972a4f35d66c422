"""Decoders that crash or hang, a full disk, and damaged files."""

import random
import resource
import signal
from pathlib import Path

import pytest

from tests.support import Run
from tests.unattended.support import content, quick, save, save_video

NAMES = ["in/a.png", "in/b-crash.png", "in/c.png", "in/d-crash.png", "in/e.png"]


@pytest.fixture(autouse=True)
def _inputs():
    for seed, name in enumerate(NAMES):
        save(name, seed)


@pytest.mark.parametrize("output", [[], ["-o", "out.jsonl"], ["-o", "out.jsonl", "--resume"]])
def test_a_crash_costs_one_error_record(output):
    run = quick("detect", "--files-from", "-", *output, stdin="\n".join(NAMES).encode(), status=3)
    records = Run(content("out.jsonl"), "").records if output else run.records
    assert [(record["path"], "error" in record) for record in records] == [
        (name, "crash" in name) for name in NAMES
    ]
    assert run.stderr.splitlines() == [
        f"cvtool: {name}: reading it crashed (Segmentation fault)" for name in NAMES if "crash" in name
    ]


@pytest.mark.parametrize("format", ["csv", "coco"])
def test_a_crash_in_the_middle_of_a_video_repeats_nothing_down_a_pipe(format):
    save_video("in/c-segv.mp4")
    arguments = ("detect", "in", "--exclude", "*crash*", "--to", format)
    assert quick(*arguments).stdout == quick(*arguments).stdout
    assert Path("segv.done").exists()


def test_a_crash_leaves_the_other_pictures():
    quick("detect", "in", "--to", "overlay", "-o", "out", status=3)
    assert sorted(content("out")) == ["a.png", "c.png", "e.png"]
    records = quick("detect", "in", "--exclude", "*crash*").stdout
    labels = records + records.splitlines(True)[0].replace(b"in/a.png", b"in/b-crash.png")
    quick("convert", "-", "--to", "overlay", "-o", "converted", stdin=labels, status=3)
    assert content("converted") == content("out")


def test_a_crash_in_the_last_step_keeps_the_finished_work():
    arguments = ("detect", "in", "--exclude", "*crash*", "--to", "coco", "-o", "out.json", "--resume")
    assert "want of memory" in quick(*arguments, status=1, DIE_AT_END=1).stderr
    assert quick(*arguments).calls == [] and b"e.png" in content("out.json")


def test_a_hang_costs_one_error_record():
    save_video("in/hang.mp4"), save_video("in/last.mp4", 3)
    run = quick("mvextract", "in", status=3, PATIENCE=1)
    assert [record.get("error") for record in run.records] == ["reading it hung in the decoder", *[None] * 3]


@pytest.mark.parametrize(("format", "output"), [("jsonl", "out.jsonl"), ("overlay", "out"), ("coco", "out")])
def test_a_full_disk_is_one_line_and_loses_no_finished_work(format, output):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    save_video("in/z.mp4", 60)
    arguments = ("detect", "in", "--exclude", "*crash*", "--to", format, "-o", output, "--resume")
    stderr = quick(*arguments, status=1, limit=limit_file_size).stderr
    assert stderr.count("\n") == 1 and "File too large" in stderr and output in stderr
    assert not list(Path().rglob("*.part"))
    assert not any("png" in call for call in quick(*arguments).calls)


def test_damaged_files_lose_no_neighbour():
    chance = random.Random(0)
    save_video("whole/a.mp4"), save_video("whole/a.mkv"), save_video("whole/a.ts")
    for suffix in ("jpg", "png", "gif", "tif", "webp", "bmp", "avif"):
        save(f"whole/a.{suffix}")
    Path("damaged").mkdir()
    for number, whole in enumerate(sorted(Path("whole").iterdir()) * 6):
        data = bytearray(content(whole))
        for _ in range(number % 3 * 4):
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        cut = len(data) if number % 3 else chance.randrange(len(data))
        Path(f"damaged/{number:02}{whole.suffix}").write_bytes(data[:cut])
        save(f"damaged/{number:02}~whole.png")
    records = quick("detect", "damaged", status=3).records
    assert list(dict.fromkeys(record["path"] for record in records)) == sorted(
        map(str, Path("damaged").iterdir())
    )
    assert sum("~whole" in record["path"] and len(record["objects"]) == 2 for record in records) == 60
