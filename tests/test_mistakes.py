"""What new users get wrong, and whether they are told the way on."""

import json
import os
from pathlib import Path

import pytest
from PIL import Image

from cvtool.errors import CvtoolError, InputError, suggestion
from cvtool.formats.datasets.reading import read_dataset
from cvtool.media.source import Source
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import choose_labels
from cvtool.training.data import read_data
from cvtool.training.settings import Settings
from tests.support import cvtool


@pytest.fixture
def run():
    Path("runs/cells").mkdir(parents=True)
    Path("runs/cells/model.json").write_text("{}")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: find_checkpoint("runs"), "name one of runs/cells"),
        (lambda: find_checkpoint("runs/cell"), "did you mean runs/cells"),
        (lambda: find_checkpoint("runs/cells/model.json"), "name its folder"),
        (lambda: find_checkpoint("detr", ask_timm=False), "did you mean detr-resnet-50"),
        (lambda: find_checkpoint("yolov8n", ask_timm=False), "no YOLO is built in"),
        (lambda: choose_labels(["blood"], ["RBC", "WBC"]), "there are RBC, WBC"),
        (lambda: read_dataset("runs/cells"), "give it to -m"),
        (lambda: Path("export.zip").touch() or read_dataset("export.zip"), "unpack it"),
    ],
)
def test_a_wrong_name_gets_advice(run, mistake, advice):
    with pytest.raises(CvtoolError, match=advice):
        mistake()


@pytest.mark.parametrize(
    ("path", "advice"), [("rtsp://cam/1", "ffmpeg"), ("a/*.jpg", "quotes"), ('{"path":"a"}', "--to paths")]
)
def test_an_input_that_is_no_path_gets_advice(path, advice):
    with pytest.raises(InputError, match=f"No such file.*{advice}"):
        Source(path, Path(path)).open()


def test_names_that_hold_the_word_beat_those_that_look_like_it():
    assert suggestion("dog", ["dough", "hog", "Maltese dog"]) == " (did you mean Maltese dog?)"


def test_json_lines_under_another_name_are_pointed_out():
    record = b'{"path": "a.jpg"}'
    assert "JSON lines" in cvtool("convert", "-", "-o", "coco.json", stdin=record).stderr
    assert not cvtool("convert", "-", "-o", "meant.json", "--to", "jsonl", stdin=record).stderr


def test_events_under_the_name_of_a_table_are_pointed_out():
    assert "JSON lines" in cvtool("mvextract", ".", "--to", "events", "-o", "events.csv").stderr


def test_a_mistyped_input_is_reported_before_any_download():
    (record,) = cvtool("detect", "typo.jpg", status=3, env=os.environ | {"CVTOOL_CACHE": "cache"}).records
    assert record == {"path": "typo.jpg", "error": "No such file or directory"}
    assert not Path("cache").exists()


def test_a_folder_with_nothing_to_read_is_pointed_out():
    assert "nothing to read" in cvtool("mvextract", ".", "-v").stderr


def test_events_convert_to_the_paths_of_their_videos():
    lines = [{"path": "moving.mp4", "start": 0, "end": 1}] * 2
    lines.append({"path": "unlabelled.mp4", "start": 0, "end": 1, "labels": []})
    listed = cvtool("convert", "-", "--to", "paths", stdin="\n".join(map(json.dumps, lines)).encode())
    assert listed.stdout == b"moving.mp4\n"


def test_training_finds_images_that_are_not_with_their_labels():
    Path("photos").mkdir(), Path("downloads").mkdir()
    for number, part in enumerate(("train", "val")):
        Image.new("RGB", (8, 8), number).save(f"photos/{part}.png")
        labels = {
            "images": [{"id": 1, "file_name": f"{part}.png", "width": 8, "height": 8}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}],
            "categories": [{"id": 1, "name": "nut"}],
        }
        Path(f"downloads/{number}.json").write_text(json.dumps(labels))
    with pytest.raises(CvtoolError, match="--images"):
        read_data("downloads/0.json", Settings(task="detect", val="downloads/1.json"))
    data = read_data("downloads/0.json", Settings(task="detect", val="downloads/1.json", images="photos"))
    assert [record.path for record in (*data.train, *data.val)] == ["photos/train.png", "photos/val.png"]
