"""Kinetics-style lists of videos."""

from pathlib import Path

import pytest

from cvtool.errors import InputError
from cvtool.formats.datasets.reading import read_dataset


def labels_in(files, path="set"):
    for name, text in files.items():
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).write_text(text)
    return {Path(each.file).name: (each.labels[0].label, each.part) for each in read_dataset(path).records}


VIDEOS = {"videos/a b.mp4": "", "videos/c.MP4": ""}


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": "videos/a b.mp4 high jump\n", "val.csv": "videos/c.MP4 run\n"},
        {"train.csv": '\ufeff"a b.mp4","high jump"\r\n\r\n', "val.csv": "My list\nc.MP4;run;;\n"},
        {"k400_train_list.txt": "/elsewhere/videos/a b.mp4 1\n", "k400_val_list.txt": "videos\\c.MP4\t0\n"}
        | {"classes.txt": "run\nhigh jump\n"},
        {"labels.csv": "Label;Video;Split\nhigh jump;a b.mp4;training\nrun;videos/c.MP4;val\n"},
    ],
)
def test_lists_in_their_usual_forms(files):
    assert labels_in(VIDEOS | files) == {"a b.mp4": ("high jump", "train"), "c.MP4": ("run", "val")}


def test_kinetics_own_table_finds_its_clips_and_reports_the_missing(caplog):
    table = (
        "label,youtube_id,time_start,time_end,split\nrun,-x_y,7,17,train\nsit,z,0,10,val\nsit,gone,0,10,val\n"
    )
    found = labels_in({"v/-x_y_000007_000017.mp4": "", "v/z.mp4": "", "all.csv": table}, "set/all.csv")
    assert found == {"-x_y_000007_000017.mp4": ("run", "train"), "z.mp4": ("sit", "val")}
    assert "1 listed videos that are missing: gone" in caplog.text


def test_accents_match_however_they_are_encoded():
    assert labels_in({"e\u0301.mp4": "", "train.txt": "\u00e9.mp4 run\n"}) == {
        "e\u0301.mp4": ("run", "train")
    }


def test_numbered_classes_take_their_folders_names():
    videos = dict.fromkeys(["run/a.avi", "sit/b.avi", "sit/c.avi"], "")
    lists = {"trainlist01.txt": "run/a.avi 1\nsit/b.avi 2\n", "testlist01.txt": "sit/c.avi\n"}
    expected = {"a.avi": ("run", "train"), "b.avi": ("sit", "train"), "c.avi": ("sit", "test")}
    assert labels_in(videos | lists) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.csv": "c.MP4 run\nwhat is this\n"}, "line 2"),
        ({"train.csv": "c.MP4 run\n", "more/c.MP4": ""}, "could be any of"),
        ({"train.csv": "c.MP4 2\n", "classes.txt": "run\nsit\n"}, "classes 0 to 1"),
    ],
)
def test_a_doubtful_list_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        labels_in(VIDEOS | files)


def test_of_several_splits_the_first_is_used():
    lists = {"trainlist01.txt": "a.avi run\n", "testlist01.txt": "b.avi run\n"}
    lists |= {"trainlist02.txt": "b.avi run\n", "testlist02.txt": "a.avi run\n"}
    assert labels_in({"a.avi": "", "b.avi": ""} | lists) == {
        "a.avi": ("run", "train"),
        "b.avi": ("run", "test"),
    }


def test_a_missing_video_is_not_its_namesake_of_another_class():
    labels_in({"v/sit/1.mp4": "", "train.txt": "run/1.mp4 run\nsit/1.mp4 sit\n"})
    assert [[each.label for each in record.labels] for record in read_dataset("set").records] == [["sit"]]


def test_a_list_does_not_name_its_own_classes():
    found = labels_in({"a.mp4": "", "b.mp4": "", "labels.txt": "a.mp4 0\nb.mp4 1\n"}, "set/labels.txt")
    assert found == {"a.mp4": ("0", None), "b.mp4": ("1", None)}


def test_spellings_of_a_class_are_merged(caplog):
    listed = "1.mp4 Cafe\u0301\n2.mp4 café\n3.mp4 café\n4.mp4 bar"
    found = labels_in({f"{number}.mp4": "" for number in range(1, 5)} | {"train.txt": listed})
    assert [label for label, _ in found.values()] == ["café"] * 3 + ["bar"] and " as café" in caplog.text


def test_parts_are_not_taken_for_classes():
    with pytest.raises(InputError, match="column called label"):
        labels_in(VIDEOS | {"labels.csv": "path,split\na b.mp4,train\nc.MP4,val"})
