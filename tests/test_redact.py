"""`cvtool redact`: what is hidden, and what must not be left in the copy."""

from pathlib import Path, PurePath

import av
import numpy as np
import pytest
from PIL import Image

from cvtool.formats.output import Output
from cvtool.formats.pictures.redaction import RedactionWriter
from cvtool.formats.writer import Result
from cvtool.masks import Patch
from cvtool.media.reading import read_frames
from cvtool.media.source import Source
from cvtool.records import Object, Record
from tests.support import cvtool, read_video, sound_seconds, write_video

QUICK = ("--size", 320)
FACE, SHUTTLE = np.s_[70:170, 180:270], np.s_[20:200, 440:500]


def detail(pixels):
    return np.abs(np.diff(np.asarray(pixels, float), 2, axis=1)).mean()


def redact_boxes(name, boxes_of_frame, style="blur"):
    return redact_objects(
        name, lambda frame: [Object(label="x", box=box) for box in boxes_of_frame(frame)], style
    )


def redact_objects(name, objects_of_frame, style):
    source = Source(name, PurePath(name))
    frames = read_frames(source, keep_sound=True)
    results = (Result(Record(path=name, objects=objects_of_frame(frame.index)), frame) for frame in frames)
    with Output("out", True, False, lambda path: False) as output:
        RedactionWriter(output, {}, style).write(source, results)
    return Path("out", name)


@pytest.mark.parametrize("options", [(), ("--shape", "box"), ("--style", "fill")])
def test_the_person_is_hidden_and_the_rest_is_untouched(astronaut, options):
    astronaut.save("a.png")
    cvtool("redact", "a.png", "-o", "b.png", *QUICK, *options)
    before, after = np.asarray(astronaut), np.asarray(Image.open("b.png"))
    assert detail(after[FACE]) < detail(before[FACE]) / 8
    assert (after[FACE].max() == 0) == ("fill" in options)
    assert (after[SHUTTLE] == before[SHUTTLE]).all()


def test_other_classes_are_hidden_only_when_named(cat):
    cat.save("a.png")
    cvtool("redact", "a.png", "-o", "kept.png", *QUICK, "--shape", "box")
    cvtool(
        "redact", "a.png", "-o", "hidden.png", *QUICK, "--shape", "box", "--classes", "cat", "--style", "fill"
    )
    assert Image.open("kept.png").getpixel((200, 150)) == cat.getpixel((200, 150))
    assert Image.open("hidden.png").getpixel((200, 150)) == (0, 0, 0)


@pytest.mark.parametrize("side", [6, 40, 300, 2000])
def test_detail_is_destroyed_at_any_size(side):
    """Stripes of a twelfth of the object, about an eye in a face, must leave no trace."""
    stripes = (np.arange(side + 200) * 12 // max(side, 12) % 2 * 255).astype(np.uint8)
    Image.fromarray(np.tile(stripes, (side + 200, 1))).save("a.png")
    after = np.asarray(Image.open(redact_boxes("a.png", lambda frame: [(100, 100, 100 + side, 100 + side)])))
    inside = np.s_[100 : 100 + side]
    row, pattern = after[100 + side // 2, inside, 0].astype(float), stripes[inside] > 0
    assert abs(row[pattern].mean() - row[~pattern].mean()) < 12


def test_an_object_lost_for_a_moment_stays_hidden():
    write_video("a.mp4", [np.full((64, 64, 3), 255, np.uint8)] * 10)
    copy = redact_boxes("a.mp4", lambda frame: [(20, 20, 40, 40)] * (frame in (1, 4)), "fill")
    hidden = [frame[30, 30, 0] < 20 for frame in read_video(copy)[1]]
    assert hidden[:7] == [False] + [True] * 6 and hidden[8:] == [False] * 2


def test_an_object_lost_in_front_of_a_larger_one_stays_hidden():
    write_video("a.mp4", [np.full((200, 200, 3), 255, np.uint8)] * 2)
    left_half = Patch(np.ones((200, 80), bool)).encode((200, 200))
    adult, child = (
        Object(label="x", box=(0, 0, 200, 200), mask=left_half),
        Object(label="x", box=(150, 150, 180, 180)),
    )
    copy = redact_objects("a.mp4", lambda frame: [adult, child][: 2 - frame], "fill")
    assert [(frame[165, 165, 0] < 20, frame[30, 165, 0] < 20) for frame in read_video(copy)[1]] == [
        (True, False)
    ] * 2


def test_metadata_and_embedded_pictures_are_dropped(astronaut):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "secret camera", 8
    exif.get_ifd(0x8825)[2] = (48.0, 51.0, 0.0)
    Path("in").mkdir()
    small = astronaut.resize((128, 96))
    extras = {"exif": exif.tobytes(), "xmp": b"<x>secret</x>", "comment": "secret"}
    small.save("in/a.jpg", "MPO", save_all=True, append_images=[small], **extras)
    for suffix in ("png", "webp", "tif", "gif", "avif"):
        small.save(f"in/b.{suffix}", **extras)
    cvtool("redact", "in", "-o", "out", "--size", 96, "--shape", "box")
    assert len(list(Path("out").iterdir())) == 6
    for copy in Path("out").iterdir():
        assert b"secret" not in copy.read_bytes() and 0x8825 not in Image.open(copy).getexif()
    assert Path("out/a.jpg").read_bytes().count(b"\xff\xd8\xff") == 1
    assert Image.open("out/a.jpg").size == (96, 128)


def test_a_video_keeps_its_frames_and_sound_and_loses_its_metadata(astronaut):
    write_video("plain.mp4", [np.asarray(astronaut)] * 3, sound="aac")
    with av.open("plain.mp4") as plain, av.open("a.mkv", "w") as tagged:
        tagged.metadata["location"] = "secret"
        streams = [tagged.add_stream_from_template(stream) for stream in plain.streams]
        for stream in streams:
            stream.metadata["title"] = "secret"
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = streams[packet.stream.index]
            tagged.mux(packet)
    cvtool("redact", "a.mkv", "-o", "b.mkv", *QUICK, "--shape", "box", "--style", "fill")
    assert [frame[FACE].max() < 10 for frame in read_video("b.mkv")[1]] == [True] * 3
    assert (
        sound_seconds("b.mkv") == pytest.approx(0.3, abs=0.06) and b"secret" not in Path("b.mkv").read_bytes()
    )


def test_an_input_that_fails_is_not_written():
    noise = np.random.default_rng(0).integers(0, 255, (12, 64, 64, 3), np.uint8)
    Path("in").mkdir()
    whole = write_video("in/cut.mkv", noise, options={"g": "1"}).read_bytes()
    Path("in/cut.mkv").write_bytes(whole[: len(whole) // 2])
    Path("in/empty.jpg").touch()
    Image.fromarray(noise[0]).save("in/good.png")
    cvtool("redact", "in", "-o", "out", "--size", 64, "--shape", "box", status=3)
    assert [path.name for path in Path("out").iterdir()] == ["good.png"]
