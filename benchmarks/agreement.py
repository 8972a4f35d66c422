"""How well the records of a video agree with those of a run on every frame."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cvtool.predict.overlaps import best_pairs, boxes_of, ious
from cvtool.records import Object

Frames = Sequence[list[Object]]


def matches(found: list[Object], wanted: list[Object], by_class: bool = True) -> dict[int, int]:
    """From places in `wanted` to places in `found`, at an IoU of 0.5."""
    table = ious(boxes_of(wanted)[:, None], boxes_of(found))
    if by_class and table.size:
        table *= np.array([[one.label == other.label for other in found] for one in wanted])
    return best_pairs(table, 0.5)


def f1(found: Frames, wanted: Frames, by_class: bool = True) -> float:
    hits = sum(len(matches(*pair, by_class)) for pair in zip(found, wanted, strict=True))
    return 2 * hits / max(1, sum(map(len, found)) + sum(map(len, wanted)))


def held(frames: Frames, every: int) -> Frames:
    """What `--every` gives, each record standing for the frames up to the next."""
    return [frames[number - number % every] for number in range(len(frames))]


def missed_stays(found: Frames, wanted: Frames, rate: float) -> tuple[int, int]:
    """Of the objects that `wanted` has for a second without a break: how many are never found, and all."""
    stays: defaultdict[tuple[int, int], list[bool]] = defaultdict(list)
    before: list[Object] = []
    names: list[tuple[int, int]] = []
    for number, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        links, hits = matches(before, theirs), matches(ours, theirs)
        names = [names[links[place]] if place in links else (number, place) for place in range(len(theirs))]
        for place, name in enumerate(names):
            stays[name].append(place in hits)
        before = theirs
    long = [stay for stay in stays.values() if len(stay) >= rate]
    return sum(not any(stay) for stay in long), len(long)
