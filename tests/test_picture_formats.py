"""`masks`, `crops`, `cutouts` and overlays of masks, from records whose masks are known."""

import csv
from pathlib import Path

import av
import msgspec
import numpy as np
import pytest
from PIL import Image

from cvtool.formats.palette import class_colour
from cvtool.formats.pictures import cutouts
from cvtool.formats.pictures.drawing import draw_record
from cvtool.masks import Patch
from cvtool.media.image import ImageFrame
from cvtool.records import Object, Record, Segment
from tests.support import cvtool, read_video, sound_seconds, write_video

ROWS, COLUMNS = np.mgrid[:80, :120]
DISC = (ROWS - 40) ** 2 + (COLUMNS - 50) ** 2 < 30**2
DOT = (abs(ROWS - 45) < 4) & (abs(COLUMNS - 60) < 4)


def found(label, inside, **fields):
    mask = Patch(inside).encode(inside.shape)
    return Object(label=label, box=Patch.decode(mask).box, mask=mask, **fields)


def segment(label, class_id, inside):
    return Segment(
        label=label, class_id=class_id, area=int(inside.sum()), mask=Patch(inside).encode(inside.shape)
    )


def write(format, *contents, status=0):
    records = [Record(**{"path": "a.png", "width": 120, "height": 80} | fields) for fields in contents]
    lines = msgspec.json.Encoder().encode_lines(records)
    return cvtool("convert", "-", "--to", format, "-o", "out", stdin=lines, status=status)


def legend():
    with open("out/legend.csv") as file:
        return [(row["file"], row["value"], row["label"]) for row in csv.DictReader(file)]


@pytest.fixture(autouse=True)
def photo(cat):
    cat.resize((120, 80)).save("a.png")
    return np.asarray(Image.open("a.png"))


@pytest.fixture
def clip_records(photo):
    write_video("a.mp4", [photo] * 3, times=[0, 0.1, 0.5], sound="aac")
    return [{"path": "a.mp4", "frame": n, "objects": [found("disc", DISC)] * (n != 1)} for n in range(3)]


def test_instance_masks_number_the_objects():
    write("masks", {"objects": [found("dot", DOT), found("=disc", DISC)]})
    ids = Image.open("out/a.png")
    assert ids.mode == "P" and (np.asarray(ids) == np.where(DOT, 1, DISC * 2)).all()
    assert legend() == [("a.png", "1", "dot"), ("a.png", "2", "'=disc")]


def test_many_objects_get_sixteen_bits():
    write("masks", {"objects": [found("x", n == ROWS * 120 + COLUMNS) for n in range(300)]})
    assert np.asarray(Image.open("out/a.png")).ravel()[:301].tolist() == [*range(1, 301), 0]


@pytest.mark.parametrize("class_id", [0, 18, 1000])
def test_class_masks_agree_with_their_legend(class_id):
    write("masks", {"segments": [segment("disc", class_id, DISC)]})
    values = {label: int(value) for _, value, label in legend()}
    assert values["disc"] == class_id != values[""]
    assert (np.asarray(Image.open("out/a.png")) == np.where(DISC, class_id, values[""])).all()


@pytest.mark.parametrize("side", [30, 190])
def test_cutouts_of_a_video_frame_are_those_of_all_its_masks_together(side):
    picture, union = Image.effect_noise((300, 200), 60).convert("RGB"), np.zeros((200, 300), bool)
    disc = np.hypot(*np.mgrid[:side, :side] - side / 2) < side / 2
    patches = [Patch(disc, left, top) for left, top in ((0, 0), (25, 5), (300 - side, 200 - side))]
    for patch in patches:
        union[patch.window] |= patch.inside
    objects = [Object(label="a", box=each.float_box, mask=each.encode(union.shape)) for each in patches]
    record = Record(path="a", width=300, height=200, objects=objects)
    whole = np.asarray(cutouts._cut_out(picture, Patch(union)))
    assert np.array_equal(cutouts._all_cut_out(record, ImageFrame(picture)), whole)


def test_masks_of_a_video_are_lossless_and_in_time(clip_records):
    write("masks", *clip_records)
    with av.open("out/a.mov") as video:
        frames = [(round(frame.time, 3), frame.to_ndarray()[0]) for frame in video.decode(video=0)]
    assert [time for time, _ in frames] == [0, 0.1, 0.5]
    assert all((ids == DISC * shown).all() for (_, ids), shown in zip(frames, [1, 0, 1], strict=True))


def test_crops_are_the_boxes_and_a_label_stays_in_the_folder(photo):
    write(
        "crops",
        {
            "objects": [
                Object(label="../../up", box=(10.5, 20, 30.2, 40)),
                Object(label="none", box=(5, 5, 5, 5)),
            ]
        },
    )
    (crop,) = Path("out").iterdir()
    assert crop.name == "a_1_-up.png" and (np.asarray(Image.open(crop)) == photo[20:40, 10:31]).all()


def test_a_cutout_is_opaque_inside_smooth_at_the_edge_and_blank_outside(photo):
    write("cutouts", {"objects": [found("disc", DISC)]})
    cutout = np.asarray(Image.open("out/a_1_disc.png"))
    alpha = cutout[..., 3]
    assert alpha.shape == (63, 63) and (cutout[31, 31] == [*photo[40, 50], 255]).all()
    assert not cutout[alpha == 0].any() and len(np.unique(alpha)) > 10
    assert alpha.sum() / 255 == pytest.approx(DISC.sum(), rel=0.02)


def test_cutouts_of_a_video_are_a_transparent_video_with_sound(clip_records):
    write("cutouts", *clip_records)
    times, frames = read_video("out/a.mov", "rgba")
    assert times == pytest.approx([0, 0.1, 0.5]) and sound_seconds("out/a.mov") == pytest.approx(
        0.5, abs=0.06
    )
    assert [(frame[40, 50, 3], frame[2, 2, 3]) for frame in frames] == [(255, 0), (0, 0), (255, 0)]


@pytest.mark.parametrize("format", ["masks", "cutouts"])
def test_boxes_alone_are_refused_with_the_way_out(format):
    assert (
        "instances --boxes"
        in write(format, {"objects": [Object(label="x", box=(1, 1, 9, 9))]}, status=3).stderr
    )


def test_captions_leave_most_of_a_crowd_in_view_and_name_each_class():
    corners = np.random.default_rng(0).integers(20, 560, (500, 2)).tolist()
    objects = [Object(label="person", score=0.9, box=(x, y, x + 8, y + 8)) for x, y in corners]
    objects.append(Object(label="dog", score=0.5, box=(300, 300, 304, 304)))
    plain, captioned = (
        np.asarray(draw_record(Image.new("RGB", (600, 600)), Record(path="a", objects=objects), captioned))
        for captioned in (False, True)
    )
    assert 0.1 < (plain != captioned).any(2).mean() < 0.25
    assert (captioned == class_colour("dog")).all(2).sum() > 200


def test_narrow_segments_along_the_top_are_both_named():
    wall, sky = segment("wall", 1, COLUMNS < 8), segment("sky", 2, (COLUMNS >= 8) & (COLUMNS < 16))
    drawn = np.asarray(draw_record(Image.new("RGB", (120, 80)), Record(path="a", segments=[wall, sky])))
    assert all((drawn[:, 16:] == class_colour(label)).all(2).sum() > 20 for label in ("wall", "sky"))


def test_an_overlay_tints_masks_and_nothing_else(photo):
    write("overlay", {"objects": [found("disc", DISC)]})
    drawn = np.asarray(Image.open("out/a.png"))
    tinted = photo[50, 50] * 0.61 + np.array(class_colour("disc")) * 0.39
    assert np.abs(drawn[50, 50] - tinted).max() < 2 and (drawn[:, 90:] == photo[:, 90:]).all()
