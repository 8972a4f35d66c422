import numpy as np
import pytest

from cvtool.records import Object
from tests.following.support import RATE, Oracle, Stage, follow, line, numbers_by_thing
from tests.support import write_video

ACROSS, BACK = line((5, 55), (265, 65), 44), line((265, 60), (5, 60), 44)
TWINS = ("chelsea",) * 3
SCENES = {
    "twins cross": lambda: Stage(ACROSS, BACK, textures=TWINS),
    "three meet": lambda: Stage(ACROSS, line((130, 60), (150, 70), 44), BACK),
    "behind a pillar": lambda: Stage(ACROSS, BACK, textures=TWINS, pillar=70),
    "twins turn back": lambda: Stage(
        *(
            [(136 + side * (125 - 110 * np.sin(t)), 60) for t in np.linspace(0, np.pi, 44)]
            for side in (-1, 1)
        ),
        textures=TWINS,
    ),
}


@pytest.mark.parametrize("scene", SCENES)
def test_each_thing_keeps_one_number_of_its_own(scene):
    stage = SCENES[scene]()
    path = write_video("a.mp4", stage.frames, rate=RATE)
    for how in ({"max_gap": None}, {"max_gap": 1}):
        records = follow(path, Oracle(stage), track=True, **how)
        numbers = numbers_by_thing(record for record in records if not record.carried)
        assert numbers == {thing: {thing} for thing in range(1, len(records[0].objects) + 1)}, how


def test_vectors_bridge_jumps_that_leave_no_overlap():
    stage = Stage([(20 + 8 * min(n, 40 - n), 60) for n in range(41)])
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Oracle(stage), track=True, every=10)
    assert numbers_by_thing(records) == {1: {1}}


def test_a_wavering_class_keeps_its_number_and_a_long_absence_does_not():
    class Wavering(Oracle):
        def objects(self, frame):
            (found,) = super().objects(frame)
            found.label = ("car", "truck")[frame % 3 == 0]
            return [] if 10 <= frame < 20 or 30 <= frame < 75 else [found]

    stage = Stage(line((20, 60), (180, 60), 80))
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Wavering(stage), max_gap=None, track=True)
    assert [found.track_id for record in records for found in record.objects] == [1] * 20 + [2] * 5


def test_a_thing_that_bursts_into_the_picture_keeps_its_number():
    class Keen(Oracle):
        def objects(self, frame):
            return [Object(label="thing", box=(0, 60, 4, 100))] if frame == 0 else super().objects(frame)

    stage = Stage([None, *line((0, 50), (20, 50), 5)])
    records = follow(write_video("a.mp4", stage.frames, rate=RATE), Keen(stage), max_gap=None, track=True)
    assert [record.objects[0].track_id for record in records] == [1] * 6
