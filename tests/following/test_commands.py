import csv
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from cvtool.formats.palette import numbered_colour
from cvtool.formats.pictures.drawing import draw_record
from cvtool.records import Object, Record
from tests.support import cvtool, write_video


def test_a_person_is_carried_and_tracked_in_every_format(astronaut):
    person = np.array(astronaut.resize((160, 160)))
    frames = np.full((12, 192, 256, 3), 128, np.uint8)
    for number, frame in enumerate(frames):
        frame[16:176, 20 + 2 * number :][:, :160] = person
    command = ["detect", write_video("a.mp4", frames), "--size", 256, "--classes", "person"]
    run = cvtool(*command, "--skip-still", "--track")
    records = run.records
    assert [[found["track_id"] for found in record["objects"]] for record in records] == [[1]] * 12
    assert "carried" not in records[0]
    assert sum(record.get("carried", False) for record in records) >= 8
    assert np.allclose(np.diff([record["objects"][0]["box"][0] for record in records[:11]]), 2, atol=1)

    def converted(format):
        return cvtool("convert", "-", "--to", format, stdin=run.stdout).stdout.decode()

    rows = list(csv.DictReader(io.StringIO(converted("csv"))))
    assert [(row["track_id"], row["carried"]) for row in rows[:2]] == [("1", ""), ("1", "true")]
    assert "256×192  carried" in converted("table")
    assert "track 1" in converted("table")
    cvtool(*command, "--skip-still", "--track", "--to", "mot", "-o", "tracks.txt")
    assert Path("tracks.txt").read_text() == converted("mot")


def test_mot_counts_from_one_and_gives_each_video_a_file():
    found = {"label": "car", "score": 0.5, "box": [0, 10, 30.5, 50]}
    records = [
        {"path": "a.mp4", "frame": 0, "objects": [found | {"track_id": 7}]},
        {"path": "a.mp4", "frame": 4, "objects": [found]},
        {"path": "b.mp4", "frame": 0, "objects": []},
        {"path": "c.jpg", "objects": [found]},
    ]
    lines = "\n".join(map(json.dumps, records)).encode()
    assert (
        "c.jpg: is an image"
        in cvtool("convert", "-", "--to", "mot", "-o", "out", stdin=lines, status=3).stderr
    )
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "a.txt": "1,7,1.00,11.00,30.50,40.00,0.5,-1,-1,-1\n5,-1,1.00,11.00,30.50,40.00,0.5,-1,-1,-1\n",
        "b.txt": "",
    }


def test_each_track_is_drawn_in_its_own_colour():
    objects = [Object(label="car", box=(60 * n, 40, 60 * n + 50, 90), track_id=n) for n in (1, 2)]
    blank = Image.new("RGB", (200, 100))
    drawn = np.asarray(draw_record(blank, Record(path="a", objects=objects), captioned=False))
    assert [tuple(drawn[60, 60 * n]) for n in (1, 2)] == [numbered_colour(1), numbered_colour(2)]


def test_max_skip_needs_skip_still():
    assert "--skip-still" in cvtool("detect", "a.mp4", "--max-skip", 5, status=2).stderr
