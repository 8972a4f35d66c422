"""What each format holds, and how the command treats inputs, outputs and failures."""

import csv
import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from cvtool.formats.motion.archive import Archive
from cvtool.formats.motion.csv import number_lines
from tests.motion.scenes import steady_pan
from tests.motion.support import COLUMNS, archive, plain_vectors
from tests.support import COMMAND, cvtool, read_video, sound_seconds, write_video

PAN = steady_pan(12, (3, 0))
ONE_STEP = {"x264-params": "bframes=0:ref=1"}


@pytest.fixture
def clip():
    return write_video("clip.mp4", PAN)


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_jsonl():
    first, second, *rest = cvtool(
        "mvextract", write_video("a.mp4", PAN, options=ONE_STEP, rotation=90)
    ).records
    common = {"path": "a.mp4", "width": 128, "height": 160, "origin": "codec"}
    assert first == common | {"frame": 0, "time": 0, "type": "I", "vector_count": 0, "mean_motion": None}
    count, mean = len(list(plain_vectors("a.mp4"))[1][1]), pytest.approx(3, abs=0.1)
    assert second == common | {
        "frame": 1,
        "time": 0.1,
        "type": "P",
        "vector_count": count,
        "mean_motion": mean,
    }
    assert len(rest) == 10


def test_csv_has_a_row_per_vector_and_keeps_names_as_text(clip):
    name = '=1,"a"\n.mp4'
    shutil.copy(clip, name)
    cvtool("mvextract", name, "missing.mp4", "-o", "out.csv", status=3)
    with open("out.csv", newline="") as file:
        *rows, failure = csv.DictReader(file)
    expected = [[n, *row] for n, (_, vectors) in enumerate(plain_vectors(clip)) for row in vectors.tolist()]
    assert [[int(row[column]) for column in ["frame", *COLUMNS]] for row in rows] == expected
    assert {(row["path"], row["origin"], row["error"]) for row in rows} == {(f"./{name}", "codec", "")}
    assert (failure["path"], failure["error"]) == ("missing.mp4", "No such file or directory")


@given(arrays(np.int16, st.tuples(st.integers(1, 5), st.just(10))))
def test_numbers_are_written_as_python_would(rows):
    expected = "".join("a\nb," + "".join(f"{n}," for n in row) + "\n" for row in rows)
    assert number_lines(b"a\nb,", rows).decode() == expected


@given(st.lists(st.sampled_from([0, 1, 7, 60_000]), max_size=3))
def test_archives_read_back(lengths):
    chunks = [np.random.default_rng(n).integers(-99, 99, (n, 10), np.int16) for n in lengths]
    file = io.BytesIO()
    with Archive(file, None) as written:
        rows, counts = written.array("rows", np.int16, (10,)), written.array("counts", np.int64)
        for chunk in chunks:
            rows.extend(chunk)
            counts.append(len(chunk))
        written.value("word", "codec")
        written.finish()
    assert zipfile.ZipFile(file).testzip() is None
    read = np.load(io.BytesIO(file.getvalue()))
    assert np.array_equal(read["rows"], np.concatenate([np.empty((0, 10)), *chunks]))
    assert (read["counts"].tolist(), read["word"].item()) == (lengths, "codec")


def test_every_picks_frames(clip):
    npz = archive(clip, "npz", "--every", 5)
    assert (npz["frames"].tolist(), npz["times"].tolist(), len(npz["offsets"])) == (
        [0, 5, 10],
        [0, 0.5, 1],
        4,
    )


def test_mv_extractors_layout(clip):
    cvtool("mvextract", clip, "--to", "mv-extractor", "-o", "out")
    types, vectors = zip(*plain_vectors(clip), strict=True)
    assert Path("out/frame_types.txt").read_text().split("\n") == [*types, ""]
    for number, rows in enumerate(vectors):
        saved = np.load(f"out/motion_vectors/mvs-{number}.npy")
        assert (saved.dtype, saved.shape, saved.tolist()) == (np.int32, rows.shape, rows.tolist())


def test_mv_extractors_folder_is_replaced_whole_and_only_on_request(clip):
    short = [write_video("short.mp4", PAN[:2]), "--to", "mv-extractor", "-o", "out"]
    cvtool("mvextract", clip, *short[1:])
    assert "--overwrite" in cvtool("mvextract", *short, status=1).stderr
    assert len(files("out")) == 13
    cvtool("mvextract", *short, "--overwrite")
    assert files("out") == ["frame_types.txt", "motion_vectors/mvs-0.npy", "motion_vectors/mvs-1.npy"]
    Path("out/motion_vectors/notes.txt").touch()
    assert "notes.txt" in cvtool("mvextract", *short, "--overwrite", status=1).stderr


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("npz", ["a.mp4.npz", "a.npz", "sub/a.npz"]),
        ("overlay", ["a.mkv", "a.mp4", "sub/a.mp4"]),
        ("mv-extractor", ["a.mp4/frame_types.txt", "a/frame_types.txt", "sub/a/frame_types.txt"]),
    ],
)
def test_a_folder_is_mirrored_and_its_images_passed_over(format, expected):
    Path("in/sub").mkdir(parents=True)
    for name in ("a.mkv", "a.mp4", "sub/a.mp4"):
        write_video(f"in/{name}", PAN[:3])
    Image.fromarray(PAN[0]).save("in/photo.jpg")
    Path("in/empty.mp4").touch()
    arguments = ["mvextract", "in", "--to", format, "-o", "out"]
    assert cvtool(*arguments, status=3).stderr == "cvtool: in/empty.mp4: the file is empty\n"
    assert [name for name in files("out") if "mvs-" not in name] == expected
    assert "--overwrite" in cvtool(*arguments, status=1).stderr


@pytest.mark.parametrize("style", ["arrows", "wheel"])
def test_the_overlay_marks_what_moves_and_keeps_times_and_sound(style):
    half_still = [np.vstack([frame[:64], PAN[0][64:]]) for frame in PAN]
    cvtool("mvextract", write_video("a.mp4", half_still, sound="aac"), "-o", "drawn.mp4", "--style", style)
    times, pictures = read_video("drawn.mp4")
    assert times == pytest.approx(np.arange(12) / 10)
    assert sound_seconds("drawn.mp4") == pytest.approx(1.2, abs=0.1)
    redness = pictures[5][..., 0].astype(int) - pictures[5][..., 2]  # the scene is grey; red is rightwards
    assert (redness[:64] > 30).mean() > 0.05
    assert np.abs(redness[80:]).max() < 30


def test_bad_inputs_get_error_records_and_the_run_goes_on(clip):
    Image.fromarray(PAN[0]).save("photo.png")
    Path("text.mp4").write_text("not a video")
    whole = write_video("whole.mkv", steady_pan(150, (3, 0)), options={"g": "10"}).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) * 4 // 5])
    records = cvtool("mvextract", "photo.png", "text.mp4", "cut.mkv", clip, status=3).records
    photo, text, *good, cut = records[:-12]
    assert "image" in photo["error"]
    assert "not an image or video" in text["error"]
    assert [record["frame"] for record in good] == list(range(len(good)))
    assert len(good) > 100
    assert "cut short" in cut["error"]
    npz = archive("cut.mkv", "npz", status=3)
    assert (len(npz["types"]), npz["error"]) == (len(good), cut["error"])


@pytest.mark.parametrize(
    "options",
    [
        ["--accumulate"],
        ["--to", "npz"],
        ["--region", "0,0,9,9"],
        ["--to", "events", "--region", "9,0,0,9"],
        ["--to", "events", "--region", "0,0,nan,9"],
        ["--to", "events", "--fps", "1"],
        ["--to", "grid", "-o", "a.npz", "--accumulate", "--every", "2"],
    ],
    ids=" ".join,
)
def test_usage_errors(options):
    assert cvtool("mvextract", "a.mp4", *options, status=2).stdout == b""


def test_a_closed_pipe_ends_the_run():
    path = write_video("a.mp4", steady_pan(200, (3, 0)))
    with subprocess.Popen([*COMMAND, "mvextract", path, "--to", "csv"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"path,")
        process.stdout.close()
        assert process.wait(20) == 141


def test_no_torch_is_imported(clip):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "mvextract", clip, "-o", "a.mp4"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "cvtool.motion.field" in imports
    assert "torch" not in imports
