"""Lists of videos with their classes: "PATH LABEL" lines, a table with a header, or Kinetics' own table."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

from cvtool.errors import InputError
from cvtool.formats.datasets.class_names import read_class_names
from cvtool.formats.datasets.dataset import Dataset, blaming, log
from cvtool.formats.datasets.tables import delimiter_of_header, table_rows
from cvtool.formats.datasets.tree import Tree, endings, files_below, part_named, read_lines, stem_of
from cvtool.media.kinds import VIDEO_SUFFIXES
from cvtool.records import Label, Record
from cvtool.wording import examples, plain_name

LIST_SUFFIXES = (".csv", ".txt", ".tsv")
_SUFFIXES = tuple(VIDEO_SUFFIXES)
_LINE = re.compile(rf'"?(.+?(?:{"|".join(map(re.escape, _SUFFIXES))}))"?(?:[\s,;]+"?(.*?)"?)?[\s,;]*', re.I)
_PART = re.compile(r"(?<![a-z])(train|val|test)", re.I)
_PATH_COLUMNS = ("path", "video", "video_path", "video_name", "file", "filename", "youtube_id")
_LABEL_COLUMNS = ("label", "class", "action", "tag")
_KINETICS_CLIP = re.compile(r"(.+)_(\d{6})_\d{6}")
_PARTS = ("val", "train", "test", None)
"""A video in several goes to the first."""


@dataclass
class _Row:
    name: str
    label: str
    part: str | None


def recognises(tree: Tree) -> bool:
    if os.path.isdir(tree.path) and not tree.images and not tree.ending_in(*_SUFFIXES):
        return False
    for file in _lists(tree):
        with suppress(InputError):
            if any(row.label for row in _rows(file)):
                return True
    return False


def read(tree: Tree) -> Dataset:
    listed = _located(tree)
    names = _class_names(tree, listed)
    ids = {name: class_id for class_id, name in enumerate(dict.fromkeys(names.values()))}
    rows_of = defaultdict(list)
    for file, row in listed:
        rows_of[file].append(row)
    records, unlabelled = [], []
    for file, rows in rows_of.items():
        # UCF101's test lists have paths alone.
        labels = [names[row.label] for row in rows if row.label] or [_folder_of(file)]
        parts = sorted({row.part for row in rows}, key=_PARTS.index)
        if labels[0] in ids:
            found = [Label(label=label, class_id=ids[label]) for label in dict.fromkeys(labels)]
            records.append(
                Record.about(file, part=tree.subset if tree.subset in parts else parts[0], labels=found)
            )
        else:
            unlabelled.append(file)
    if unlabelled:
        log.warning(f"{tree.path}: left out videos that have no label: {examples(unlabelled)}")
    return Dataset(records, {class_id: name for name, class_id in ids.items()})


def listed_videos(path: str) -> list[str]:
    """Those in one list, with labels or without."""
    return list(dict.fromkeys(file for file, _ in _located(Tree(path))))


def _lists(tree: Tree) -> list[str]:
    files = tree.ending_in(*LIST_SUFFIXES)
    if not os.path.isdir(tree.path):
        return files
    return [
        file for file in files if _PART.search(stem_of(file)) or stem_of(file) in ("labels", "annotations")
    ]


def _first_split(lists: list[str]) -> list[str]:
    """UCF101 splits the same videos three ways. Together, its lists would train on every test video."""
    numbers = {file: int(end[0]) for file in lists if (end := re.search(r"\d+$", stem_of(file)))}
    counts = Counter(numbers.values())
    if len(counts) < 2 or min(counts.values()) < 2:
        return lists
    others = [file for file, number in numbers.items() if number != min(counts)]
    log.warning(f"of several splits, the first is used; not {examples(others)}")
    return [file for file in lists if file not in others]


def _rows(file: str) -> Iterator[_Row]:
    named = _PART.search(stem_of(file))
    part, lines, has_begun = named[1].lower() if named else None, read_lines(file), False
    for number, line in enumerate(map(str.strip, lines), 1):
        if not has_begun and (delimiter := delimiter_of_header(line, _PATH_COLUMNS, _LABEL_COLUMNS)):
            with blaming(file):
                yield from _table_rows(lines, number - 1, delimiter, part)
            return
        if line.startswith("#") or not line.strip(",;"):
            continue
        if match := _LINE.fullmatch(line):
            has_begun = True
            yield _Row(match[1], match[2] or "", part)
        elif has_begun:
            raise InputError(f"{file}, line {number}: expected a video's path and its label")


def _table_rows(lines: list[str], header_at: int, delimiter: str, part: str | None) -> Iterator[_Row]:
    for _, cells in table_rows(lines, header_at, delimiter):
        name, label = (
            next(filter(None, map(cells.get, some)), "") for some in (_PATH_COLUMNS, _LABEL_COLUMNS)
        )
        if name and name == cells.get("youtube_id"):
            name += "@" + cells.get("time_start", "").lstrip("0")
        elif not name.lower().endswith(_SUFFIXES):
            continue
        yield _Row(name, label, part_named(cells.get("split", "")) or part)


def _located(tree: Tree) -> list[tuple[str, _Row]]:
    """The rows whose videos are there. Lists come from other machines, so a path's ending is enough."""
    by_name: dict[str, list[str]] | None = None
    located, missing = [], []
    rows_of = {listing: list(_rows(listing)) for listing in _first_split(_lists(tree))}
    folders = {_folder_of(row.name.replace("\\", "/")) for rows in rows_of.values() for row in rows}
    for listing, rows in rows_of.items():
        for row in rows:
            name = row.name.replace("\\", "/")
            found = [os.path.normpath(os.path.join(tree.images or os.path.dirname(listing), name))]
            if not os.path.isfile(found[0]):
                by_name = _videos_by_name(tree) if by_name is None else by_name
                keys = [*endings(normalize("NFC", name)), name.rpartition("@")[0]]
                found = next((by_name[key] for key in keys if key in by_name), [])
                if own := _folder_of(name):  # sit/1.mp4 is not the missing run/1.mp4
                    found = [
                        file for file in found if _folder_of(file) == own or _folder_of(file) not in folders
                    ]
                found = [file for file in found if tree.part_of(file) == row.part] or found
            if len(found) > 1:
                raise InputError(
                    f"{listing}: {row.name} could be any of {examples(found)}; list it with its folder"
                )
            located += [(file, row) for file in found]
            missing += [] if found else [row.name]
    if not located:
        raise InputError(
            f"{tree.path} lists no video that is there"
            + f": {examples(missing)}" * bool(missing)
            + "; name their folder with --images"
        )
    if missing:
        log.warning(
            f"{tree.path}: left out {len(missing):,} listed videos that are missing: {examples(missing)}"
        )
    return located


def _videos_by_name(tree: Tree) -> dict[str, list[str]]:
    by_name = defaultdict(list)
    for file in files_below(tree.images) if tree.images else tree.files:
        if file.lower().endswith(_SUFFIXES):
            clip = _KINETICS_CLIP.fullmatch(stem_of(file))
            for name in (
                *endings(normalize("NFC", file)),
                f"{clip[1]}@{clip[2].lstrip('0')}" if clip else stem_of(file),
            ):
                by_name[name].append(file)
    return dict(by_name)


def _class_names(tree: Tree, listed: list[tuple[str, _Row]]) -> dict[str, str]:
    """The name for each label, in order. Numbers are named by a file of names, or by the videos' folders."""
    labels = {row.label for _, row in listed if row.label}
    if len(labels) > 1 and all(map(part_named, labels)):
        raise InputError(f"{tree.path} gives each video a part, but no class; add a column called label")
    if not all(label.isdecimal() for label in labels):
        return _usual_spellings(tree, Counter(row.label for _, row in listed if row.label))
    numbers = sorted(labels, key=int)
    if (known := read_class_names(tree)).names and known.file not in _lists(tree):
        if numbers and int(numbers[-1]) >= len(known.names):
            raise InputError(
                f"{known.file} names classes 0 to {len(known.names) - 1}, not {numbers[-1]}; "
                "number the classes from 0, or add the missing names"
            )
        return {number: known.names[int(number)] for number in numbers}
    pairs = {(row.label, _folder_of(file)) for file, row in listed if row.label}
    folders = dict(pairs)
    is_named = len(pairs) == len(numbers) == len(set(folders.values())) > 1
    return {number: folders[number] if is_named else number for number in numbers}


def _usual_spellings(tree: Tree, counts: Counter[str]) -> dict[str, str]:
    """Typed lists have "Run" beside "run". The commonest spelling stands for all."""
    usual: dict[str, str] = {}
    names = {label: usual.setdefault(plain_name(label), label) for label, _ in counts.most_common()}
    if merged := [f"{label} as {name}" for label, name in names.items() if label != name]:
        log.warning(f"{tree.path}: read {examples(merged)}")
    return dict(sorted(names.items(), key=lambda pair: pair[1]))


def _folder_of(file: str) -> str:
    return os.path.basename(os.path.dirname(file))
