"""Matches predictions with the truth: images by path, classes by name. Whatever does not match is told."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence

from cvtool.errors import CvtoolError
from cvtool.records import Label, Record
from cvtool.wording import examples, plain_name

log = logging.getLogger("cvtool")


def pair_images(predicted: Sequence[Record], true: Sequence[Record]) -> tuple[list[Record], dict[str, int]]:
    """A prediction for each true record, blank where there is none; and counts of the mismatches."""
    spare = dict(enumerate(_one_per_picture(predicted, true)))
    open_places = dict(enumerate(true))
    paired: dict[int, Record] = {}
    for key, is_certain in _KEYS:
        guesses, truths = _grouped(spare, key), _grouped(open_places, key)
        for shared in guesses.keys() & truths.keys():
            (guess, *rivals), (place, *namesakes) = guesses[shared], truths[shared]
            if is_certain and rivals:
                raise CvtoolError(
                    f"there are several predictions for {spare[guess].path}; give one result for each image"
                )
            if not rivals and not namesakes and (is_certain or not _differ(spare[guess], true[place])):
                paired[place] = _checked(spare.pop(guess), open_places.pop(place))
    if not paired:
        raise CvtoolError(
            f"no image is on both sides: predicted {examples(each.path for each in predicted)}"
            f"; true {examples(each.path for each in true)} (copies match by name and length); "
            "predict on the images of the truth, or use eval -m"
        )
    if open_places:
        missing = examples(each.path for each in open_places.values())
        log.warning(
            f"{len(open_places):,} of {len(true):,} images have no prediction, and count as misses: {missing}"
        )
    if spare:
        extra = examples(each.path for each in spare.values())
        log.warning(f"{len(spare):,} predicted images are not in the truth, and are not scored: {extra}")
    counts = {
        "images": len(true),
        "images_not_predicted": len(open_places),
        "images_not_in_truth": len(spare),
    }
    return [paired.get(place) or Record(path=each.path) for place, each in enumerate(true)], counts


def align_classes(
    predicted: Sequence[Record], known: Collection[str], true: Sequence[Record], listed: Collection[str]
) -> dict[str, list[str]]:
    """Respells predicted labels as the truth does. `known` and `listed` are the two class tables."""
    found = {each.label for record in predicted for each in record.findings}
    spelling = {plain_name(name): name for name in listed}
    renamed = {
        name: name if name in listed else spelling.get(plain_name(name), name) for name in {*found, *known}
    }
    if any(old != new for old, new in renamed.items()):
        for record in predicted:
            for each in record.findings:
                each.label = renamed[each.label]
    unscored = sorted({renamed[name] for name in found}.difference(listed))
    unknown = sorted({each.label for record in true for each in record.findings}.difference(renamed.values()))
    if found and not set(renamed.values()).intersection(listed):
        raise CvtoolError(
            f"the predictions ({examples(unscored)}) and the truth ({examples(listed)}) have no class in "
            "common; match them with --rename OLD=NEW"
        )
    if unscored:
        log.warning(f"predicted classes that the truth does not have: {examples(unscored, 8)}; see --rename")
    if unknown:
        log.warning(f"true classes that are never predicted, and score 0: {examples(unknown, 8)}")
    return {"classes_not_in_truth": unscored, "classes_not_predicted": unknown}


def _one_per_picture(predicted: Sequence[Record], true: Sequence[Record]) -> list[Record]:
    """Without failed inputs. If the truth labels a clip as a whole, its windows vote."""
    records: list[Record] = []
    votes: dict[str, tuple[Record, Counter[str]]] = {}
    is_whole = all(record.frame is None and record.start is None for record in true)
    for record in predicted:
        if is_whole and record.labels and (record.start is not None or record.frame is not None):
            clip = Record(path=record.path, path_base64=record.path_base64)
            tally = votes.setdefault(record.file, (clip, Counter()))[1]
            tally.update({each.label: each.score or 1 for each in record.labels})
        elif record.error is None:
            records.append(record)
    for clip, tally in votes.values():
        clip.labels = [Label(label=label, score=total / tally.total()) for label, total in tally.items()]
        records.append(clip)
    return records


def _ending(depth: int, suffix: bool) -> Callable[[str], Hashable]:
    return lambda file: tuple((file if suffix else os.path.splitext(file)[0]).split(os.sep)[-depth:])


# Sets get moved and converted, so the same path is followed by ever shorter endings, if unambiguous.
_KEYS: list[tuple[Callable[[str], Hashable], bool]] = [
    (os.path.abspath, True),
    (os.path.realpath, False),
    *((_ending(depth, suffix), False) for suffix in (True, False) for depth in (4, 3, 2, 1)),
]


def _grouped(records: dict[int, Record], key: Callable[[str], Hashable]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for place, record in records.items():
        groups[key(record.file), record.frame, record.start].append(place)
    return groups


def _differ(first: Record, second: Record) -> bool:
    """Tells train/1.jpg from val/1.jpg."""
    return len({os.path.getsize(each.file) for each in (first, second) if os.path.isfile(each.file)}) > 1


def _checked(guess: Record, truth: Record) -> Record:
    if guess.width and truth.width and (guess.width, guess.height) != (truth.width, truth.height):
        raise CvtoolError(
            f"{truth.path} is {truth.width}×{truth.height} in the truth, but was predicted at "
            f"{guess.width}×{guess.height}; "
            "predict on the images of the truth, or use eval -m"
        )
    return guess
