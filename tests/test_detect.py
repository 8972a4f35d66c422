"""`cvtool detect` with the published model: its results and formats."""

import base64
import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cvtool.formats.palette import class_colour
from tests.support import cvtool, read_video, sound_seconds, write_video

QUICK = ("--size", 256)


@pytest.fixture
def photos(cat, astronaut):
    Path("in").mkdir()
    astronaut.save("in/astronaut.png")
    Image.new("RGB", (300, 200), "white").save("in/blank.png")
    cat.save("in/cat.jpg", quality=95)
    return "in"


@pytest.fixture
def clip(cat):
    frames = [np.full((200, 300, 3), 255, np.uint8)] * 3 + [np.asarray(cat.resize((300, 200)))] * 7
    return write_video("clip.mp4", frames, sound="aac")


def labels(record):
    return [found["label"] for found in record["objects"]]


def test_real_objects_are_found_in_real_photos(photos):
    run = cvtool("detect", photos)
    astronaut, blank, cat = run.records
    assert run.stderr == ""
    assert blank == {
        "path": "in/blank.png",
        "width": 300,
        "height": 200,
        "model": "detr-resnet-50",
        "threshold": 0.9,
        "objects": [],
    }
    assert (labels(cat)[0], cat["objects"][0]["class_id"]) == ("cat", 17)
    person = astronaut["objects"][0]
    assert person["label"] == "person"
    np.testing.assert_allclose(person["box"], [20, 15, 365, 510], atol=20)


def test_threshold_zero_gives_every_query_sorted_and_inside_the_picture(photos):
    for record in cvtool("detect", photos, "--threshold", 0, *QUICK).records:
        scores = [found["score"] for found in record["objects"]]
        boxes = np.array([found["box"] for found in record["objects"]])
        assert len(scores) == 100 and scores == sorted(scores, reverse=True)
        assert (boxes >= 0).all() and (boxes <= [record["width"], record["height"]] * 2).all()
        assert not {found["class_id"] for found in record["objects"]} & {
            0,
            12,
            26,
            29,
            30,
            45,
            66,
            68,
            69,
            71,
            83,
        }


def test_a_result_depends_on_neither_order_nor_threads_nor_batch_size(photos):
    names = sorted(Path(photos).iterdir())
    first = cvtool("detect", *names, *QUICK, "--threads", 1).records
    second = cvtool("detect", *names[::-1], *QUICK, "--threads", 2, "--batch-size", 3).records[::-1]
    for one, other in zip(first, second, strict=True):
        assert labels(one) == labels(other)
        for a, b in zip(one["objects"], other["objects"], strict=True):
            assert np.abs(np.subtract(a["box"], b["box"])).max() < 1 and abs(a["score"] - b["score"]) < 0.01


def test_extreme_shapes_work():
    Image.new("RGB", (1, 1)).save("dot.png")
    Image.new("RGB", (20_000, 200)).save("strip.jpg")
    Image.new("RGB", (1, 9_000)).save("thread.png")
    assert [record["width"] for record in cvtool("detect", ".", *QUICK).records] == [1, 20_000, 1]


def test_classes_and_paths(photos):
    assert cvtool("detect", photos, *QUICK, "--classes", "Cat,dog", "--to", "paths").stdout == b"in/cat.jpg\n"
    assert cvtool("detect", photos, *QUICK, "--to", "paths0").stdout == b"in/astronaut.png\0in/cat.jpg\0"
    assert "did you mean person" in cvtool("detect", photos, "--classes", "persons", status=2).stderr


def test_csv_has_a_row_per_object_and_no_formula(photos):
    os.rename(photos, "=in")
    Path("=in/empty.jpg").touch()
    cvtool("detect", "=in", *QUICK, "-o", "out.csv", "--classes", "cat", status=3)
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))
    assert [(row["path"], row["label"], row["error"]) for row in rows] == [
        ("./=in/astronaut.png", "", ""),
        ("./=in/blank.png", "", ""),
        ("./=in/cat.jpg", "cat", ""),
        ("./=in/empty.jpg", "", "the file is empty"),
    ]
    assert float(rows[2]["x2"]) > 300


def test_a_table_shows_names_as_text(cat):
    cat.save("[red]\x1b[2J.jpg")
    table = cvtool("detect", ".", *QUICK, "--to", "table").stdout.decode()
    assert "[red]\\x1b[2J.jpg" in table and " cat " in table and "\x1b" not in table


def test_odd_names_are_processed_and_can_be_opened_again(cat):
    names = [b"-dash.jpg", b"a b.jpg", b"latin\xe9.jpg", b"new\nline.jpg", "猫.jpg".encode()]
    for name in names:
        cat.save(os.fsdecode(name))
    records = cvtool("detect", "--files0-from", "-", *QUICK, stdin=b"\0".join(names)).records
    assert [
        base64.b64decode(r["path_base64"]) if "path_base64" in r else r["path"].encode() for r in records
    ] == names
    listed = cvtool("detect", ".", *QUICK, "--to", "paths", status=3)
    assert all(os.path.exists(name) for name in listed.stdout.splitlines()) and "paths0" in listed.stderr


def test_bad_inputs_get_error_records_and_the_run_goes_on(photos):
    Path("in/a-empty.jpg").touch()
    Path("in/b-text.jpg").write_text("<html>Not found</html>")
    Path("in/c-cut.jpg").write_bytes(Path("in/cat.jpg").read_bytes()[:9000])
    run = cvtool("detect", "missing.jpg", photos, *QUICK, status=3)
    failed = [record for record in run.records if "error" in record]
    assert [record["path"] for record in failed] == [
        "missing.jpg",
        "in/a-empty.jpg",
        "in/b-text.jpg",
        "in/c-cut.jpg",
    ]
    assert all(record.keys() == {"path", "error"} for record in failed)
    assert len(run.stderr.splitlines()) == 4 and labels(run.records[-1])[0] == "cat"


def test_an_image_goes_through_pipes(photos):
    jpeg = Path("in/cat.jpg").read_bytes()
    (record,) = cvtool("detect", "-", *QUICK, stdin=jpeg).records
    assert (record["path"], labels(record)[0]) == ("-", "cat")
    drawn = Image.open(
        io.BytesIO(cvtool("detect", "-", *QUICK, "--to", "overlay", "-o", "-", stdin=jpeg).stdout)
    )
    assert (drawn.format, drawn.size) == ("JPEG", (451, 300))


@pytest.mark.parametrize(
    ("option", "frames"), [((), range(10)), (("--every", 4), [0, 4, 8]), (("--fps", 3), [0, 4, 7])]
)
def test_video_frames_are_chosen(clip, option, frames):
    records = cvtool("detect", clip, *QUICK, *option).records
    assert [(r["frame"], r["time"], "cat" in labels(r)) for r in records] == [
        (n, n / 10, n >= 3) for n in frames
    ]


def test_overlay_draws_the_box_in_its_class_colour_and_mirrors_the_tree(photos, astronaut):
    Path("in/sub").mkdir()
    astronaut.save("in/sub/cat.png")
    cvtool("detect", photos, *QUICK, "--to", "overlay", "-o", "in/out")
    assert sorted(str(path) for path in Path("in/out").rglob("*.*")) == [
        "in/out/astronaut.png",
        "in/out/blank.png",
        "in/out/cat.jpg",
        "in/out/sub/cat.png",
    ]
    _, top, right, bottom = cvtool("detect", "in/astronaut.png", *QUICK).records[0]["objects"][0]["box"]
    drawn, middle = Image.open("in/out/astronaut.png"), int(top + bottom) // 2
    assert drawn.getpixel((int(right), middle)) == class_colour("person")
    assert drawn.getpixel((200, 120)) == astronaut.getpixel((200, 120))


@pytest.mark.parametrize(
    ("name", "sound"),
    [
        ("a.mp4", "aac"),
        ("a.mkv", "pcm_s16le"),
        ("a.mkv", "libmp3lame"),
        ("a.mov", "pcm_alaw"),
        ("a.webm", "libopus"),
        ("a.ts", "mp2"),
    ],
)
def test_an_overlaid_video_keeps_timing_and_sound(cat, name, sound):
    times = [0, 0.04, 0.2, 0.24, 0.8, 1.0]
    codec = "libvpx-vp9" if name == "a.webm" else "libx264"
    write_video(name, [np.asarray(cat.resize((150, 100)))] * 6, codec, times=times, sound=sound, rate=25)
    cvtool("detect", name, "--size", 64, "--to", "overlay", "-o", "out")
    (copy,) = Path("out").iterdir()
    shown, _ = read_video(copy)
    np.testing.assert_allclose(np.subtract(shown, shown[0]), times, atol=0.002)
    assert sound_seconds(copy) == pytest.approx(1, abs=0.1)


def test_an_overlaid_video_is_upright_with_true_colours():
    frame = np.zeros((51, 101, 3), np.uint8)
    frame[:, :50], frame[:, 50:] = (220, 30, 30), (30, 160, 60)
    write_video("a.mp4", [frame] * 2, rotation=90, pixel_format="yuv444p")
    cvtool("detect", "a.mp4", "--size", 64, "--threshold", 1, "-o", "out.mp4")
    assert np.abs(read_video("out.mp4")[1][0].astype(int) - np.rot90(frame)).mean() < 3


@pytest.mark.parametrize("name", ["a.tif", "a.gif"])
def test_an_overlay_keeps_every_page(cat, astronaut, name):
    cat.resize((64, 64)).save(name, save_all=True, append_images=[astronaut.resize((64, 64))])
    cvtool("detect", name, "--size", 64, "--to", "overlay", "-o", "out")
    assert Image.open(f"out/{name}").n_frames == 2
    assert "several frames" in cvtool("detect", name, "--size", 64, "-o", "one.jpg", status=3).stderr
    assert not Path("one.jpg").exists()


def test_every_real_sample_is_read(real_data):
    samples = [path for folder in ("formats", "video") for path in (real_data / folder).rglob("*.*")]
    expected = {str(path) for path in samples if path.suffix not in (".csv", ".txt")}
    run = cvtool("detect", real_data / "formats", real_data / "video", "--size", 32, "--every", 1000)
    assert {record["path"] for record in run.records} == expected
