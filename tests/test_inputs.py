"""Finding inputs, and naming what is made from them."""

import os
from pathlib import Path, PurePath

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvtool.batch.inputs import FileList, Inputs
from cvtool.errors import UsageError
from cvtool.formats.output import Output
from cvtool.records import Record


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def paths_of(*named, **options):
    return [source.path for source in Inputs(named, **options)]


def test_a_folder_is_searched_in_sorted_order_without_its_clutter():
    wanted = ["in/B.JPG", "in/a.b/x.png", "in/a.jpg", "in/a/clip.MOV", "in/a/z.heic", "in/album.jpg/1.gif"]
    touch(
        *wanted,
        "in/._a.jpg",
        "in/.DS_Store",
        "in/Thumbs.db",
        "in/a.xmp",
        "in/.trash/x.jpg",
        "in/@eaDir/t.jpg",
        "in/out/a.jpg",
        "beside/x.jpg",
    )
    os.symlink(".", "in/a/loop")
    os.symlink("..", "in/up")
    os.symlink("a", "in/alias")
    os.symlink("self.jpg", "in/self.jpg")
    os.mkfifo("in/pipe.jpg")
    assert paths_of("in", outputs={Path("in/out").resolve()}) == wanted


def test_links_that_lead_somewhere_new_are_followed():
    touch("elsewhere/x.jpg", "in/a.jpg")
    os.symlink("../elsewhere", "in/linked")
    os.symlink("../in", "elsewhere/back")
    os.symlink("gone", "in/dangling.jpg")
    assert paths_of("in") == ["in/a.jpg", "in/dangling.jpg", "in/linked/x.jpg"]


@pytest.mark.parametrize(
    ("folder", "path"), [("in/", "in/a.jpg"), ("./in", "./in/a.jpg"), (".", "./in/a.jpg")]
)
def test_paths_are_spelled_as_find_would(folder, path):
    touch("in/a.jpg")
    assert paths_of(folder) == [path]


def test_only_and_exclude_narrow_a_folder():
    touch("in/a.jpg", "in/a.mp4", "in/raw/b.jpg", "in/x/raw/c.jpg", "in/x/d_thumb.jpg", "in/x/e.jpg")
    assert paths_of("in", only="videos") == ["in/a.mp4"]
    assert paths_of("in", only="images", exclude=["raw", "*_thumb.*"]) == ["in/a.jpg", "in/x/e.jpg"]
    assert paths_of("in", exclude=["x/*", "*.mp4"]) == ["in/a.jpg", "in/raw/b.jpg"]


@pytest.mark.parametrize("content", [b"a b.jpg\nc.jpg", b"\xef\xbb\xbfa b.jpg\r\n\r\nc.jpg\r\n"])
def test_a_list_reads_the_same_however_it_was_saved(content):
    Path("list").write_bytes(content)
    assert list(FileList("list", b"\n")) == ["a b.jpg", "c.jpg"]


def test_spaces_around_a_listed_name_count_only_if_the_file_has_them():
    touch("spaced ")
    Path("list").write_text("spaced \n a.jpg \n")
    assert list(FileList("list", b"\n")) == ["spaced ", "a.jpg"]


def test_a_list_of_the_wrong_kind_names_the_cause():
    Path("list").write_bytes(b"a.jpg\0b.jpg\0")
    with pytest.raises(UsageError, match="--files0-from"):
        list(FileList("list", b"\n"))


@pytest.mark.parametrize(
    ("named", "names"),
    [
        (["x"], ["1.jpg", "sub/2.jpg"]),
        (["x/sub/2.jpg"], ["2.jpg"]),
        (["x/1.jpg", "y/1.jpg"], ["x/1.jpg", "y/1.jpg"]),
        (["x/sub/..", "y/"], ["x/1.jpg", "x/sub/2.jpg", "y/1.jpg"]),
    ],
)
def test_results_mirror_the_tree(named, names):
    touch("x/1.jpg", "x/sub/2.jpg", "y/1.jpg")
    assert [str(source.name) for source in Inputs(named)] == names


@given(st.lists(st.from_regex(r"[aA](~2)?(\.(jpg|png|PNG)){0,2}", fullmatch=True)))
def test_no_two_inputs_share_an_output_name(names):
    output = Output("out", True, False, lambda path: False)
    claimed = [str(output.claim(PurePath(name), ".png")).lower() for name in names]
    assert len(set(claimed)) == len(names)
    assert all(name.endswith(".png") for name in claimed)


@given(st.binary(min_size=1))
def test_any_name_survives_a_record(name):
    line = msgspec.json.encode(Record.about(os.fsdecode(name)))
    assert os.fsencode(msgspec.json.decode(line, type=Record).file) == name
