"""Videos of things on known paths, a predictor that knows where they are, and the jobs that join the two."""

from pathlib import PurePath

import numpy as np

from cvtool.batch.following import Following, followed_jobs
from cvtool.masks import Patch
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from cvtool.records import Object
from tests.motion.scenes import photo

SIZE, RATE = (320, 192), 20


class Stage:
    """Each path has a top left corner, or None, for each frame. Later things are in front."""

    def __init__(self, *paths, size=(48, 64), textures=("chelsea", "astronaut", "coffee"), pillar=0):
        scene = np.array(photo("camera", SIZE)) // 2 + 60
        things = [np.array(photo(name, (2 * size[0], 2 * size[1]))) for name in textures]
        self.frames, self.owners, self.area = [], [], size[0] * size[1]
        rows, columns = np.mgrid[: SIZE[1], : SIZE[0]]
        for corners in zip(*paths, strict=True):
            frame, owners = scene.copy(), np.zeros(SIZE[::-1], np.uint8)
            for number, corner in enumerate(corners):
                if corner is not None:
                    x, y = columns - round(corner[0]), rows - round(corner[1])
                    inside = (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
                    frame[inside] = things[number][y[inside] + size[1] // 2, x[inside] + size[0] // 2]
                    owners[inside] = number + 1
            hidden = np.abs(columns - SIZE[0] / 2) < pillar / 2
            frame[hidden], owners[hidden] = 200, 0
            self.frames.append(frame)
            self.owners.append(owners)


class Oracle:
    """Finds what shows of each thing, if that is a third of it. An object's `id` tells which it is."""

    def __init__(self, stage, masks=False, turns=0):
        self.stage, self.masks, self.turns, self.seen = stage, masks, turns, []

    def objects(self, frame):
        owners, objects = np.rot90(self.stage.owners[frame], self.turns), []
        for number in np.flatnonzero(np.bincount(owners.ravel()) >= self.stage.area / 3)[1:].tolist():
            mask = Patch(owners == number).encode(owners.shape)
            box, mask = Patch.decode(mask).box, mask if self.masks else None
            objects.append(Object(label="thing", score=0.9, box=box, mask=mask, id=number))
        return objects

    def predict(self, record, frame):
        self.seen.append(record.frame)
        record.objects = self.objects(record.frame or 0)


def line(start, end, count):
    return list(np.linspace(start, end, count))


def jobs(paths, predictor, max_gap=1.0, track=False, every=1, workers=2):
    sources = [Source(str(path), PurePath(path)) for path in paths]
    return followed_jobs(sources, predictor, Following(Sampling(every), max_gap, track, 1, False), workers)


def follow(path, predictor, **how):
    return [result.record for _, results in jobs([path], predictor, **how) for result in results]


def numbers_by_thing(records):
    numbers = {}
    for record in records:
        for found in record.objects:
            numbers.setdefault(found.id, set()).add(found.track_id)
    return numbers
