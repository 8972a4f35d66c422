"""The files of a data set: which are its images, which belong together, and which part each is in."""

import codecs
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import Dataset, blaming
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.media.source import STANDARD_STREAM
from cvtool.media.walk import walk
from cvtool.wording import examples

IMAGE_FOLDERS = frozenset("images image imgs img jpegimages pngimages img_dir".split())
CLASS_MASK_FOLDERS = frozenset("masks mask labels annotations segmentationclass ann_dir".split())
ID_MASK_FOLDERS = frozenset(["instances", "segmentationobject"])
_LABEL_FOLDERS = CLASS_MASK_FOLDERS | ID_MASK_FOLDERS | {"panoptic"}
_PART = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing|-dev)?)(?:_?\d{4})?", re.IGNORECASE)


@dataclass
class Tree:
    path: str
    """The file or folder that the user named."""
    subset: str | None = None
    images: str | None = None
    """Where the images are, if not with the labels."""
    about: Dataset | None = None
    """The truth, if these labels are predictions for its images."""
    listed_parts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The parts that list files and settings give to each image."""
    _json: dict[str, bytes] = field(default_factory=dict)

    @cached_property
    def root(self) -> str:
        return self.path if os.path.isdir(self.path) else os.path.dirname(self.path)

    @cached_property
    def files(self) -> list[str]:
        return files_below(self.root)

    def ending_in(self, *suffixes: str) -> list[str]:
        """The files in the folder that have one of `suffixes`; or the one file named, if it has."""
        files = self.files if os.path.isdir(self.path) else [self.path]
        return [file for file in files if file.lower().endswith(suffixes)]

    def json_files(self) -> dict[str, bytes]:
        """Their contents tell their format, so they are read once and kept."""
        for file in self.ending_in(".json") if os.path.isdir(self.path) else [self.path]:
            if file not in self._json:
                content = sys.stdin.buffer.read() if file == STANDARD_STREAM else Path(file).read_bytes()
                self._json[file] = content.removeprefix(codecs.BOM_UTF8)
        return self._json

    def folders_of(self, file: str) -> list[str]:
        """The names of the folders from the root down to `file`, in lower case."""
        return self._relative(file).lower().split(os.sep)[:-1]

    def nearby(self, *names: str) -> str | None:
        """A file that describes the whole set. It is above the root if that is, say, val/labels."""
        folders = [self.root]
        while _is_structural(os.path.basename(os.path.abspath(folders[-1]))):
            folders.append(os.path.normpath(os.path.join(folders[-1], os.pardir)))
        above = (os.path.join(folder, name) for folder in folders for name in names)
        below = (file for file in self.files if os.path.basename(file) in names)
        return next(filter(os.path.isfile, above), None) or next(below, None)

    def pictures(self, labels: Collection[str] = ()) -> list[str]:
        """The images that the files `labels` may be about."""
        if self.images:
            return _pictures_in(files_below(self.images))
        if self.about:
            return [record.file for record in self.about.records]
        found = sorted(set(_pictures_in(self.files)).difference(labels))
        in_image_folders = [file for file in found if IMAGE_FOLDERS.intersection(self.folders_of(file))]
        loose = [file for file in found if not _LABEL_FOLDERS.intersection(self.folders_of(file))]
        return in_image_folders or loose or self._pictures_next_door()

    def pair(self, labels: Iterable[str], pictures: Iterable[str]) -> dict[str, str | None]:
        """The image that each label file is named after, if there is one."""
        by_key, by_stem = defaultdict(list), defaultdict(list)
        for picture in pictures:
            key = self._key(picture)
            by_key[key].append(picture)
            by_stem[os.path.basename(key)].append(picture)
            by_key[key + os.path.splitext(picture)[1]].append(picture)  # a.png.txt, beside a.jpg's a.txt
        pairs: dict[str, str | None] = {}
        labels = list(labels)
        keys = {self._key(label) for label in labels}
        for label in labels:
            key = self._key(label)
            bare = re.sub(r"[_.-](mask|seg|segmentation|label|labels|gt|L)$", "", key)
            found = by_key.get(key) or by_key.get(bare)
            if not found:
                namesakes = by_stem.get(os.path.basename(key)) or by_stem.get(os.path.basename(bare), [])
                found = [picture for picture in namesakes if self._key(picture) not in keys]
            if len(found) > 1:
                found = [each for each in found if self._key(each) + os.path.splitext(each)[1] not in keys]
            if len(found) > 1:
                raise InputError(f"{label} could belong to any of {examples(found)}; rename one")
            pairs[label] = found[0] if found else None
        return pairs

    def part_of(self, *files: str) -> str | None:
        """The part of an image and its label file, from a list that names one or the folder it is in."""
        for file in files:
            if parts := self.listed_parts.get(file):
                return self.subset if self.subset in parts else parts[0]
        folders = (folder for file in files for folder in self.folders_of(file))
        return next(filter(None, map(part_named, folders)), None)

    def wants(self, part: str | None) -> bool:
        return self.subset in (None, part) or (self.subset == "trainval" and part in ("train", "val"))

    def read_part_lists(self, pictures: Iterable[str], preferred_folder: str = "main") -> None:
        """Takes parts from files such as train.txt and ImageSets/Main/val.txt."""
        lists = [file for file in self.files if self.is_part_list(file)]
        lists = [file for file in lists if preferred_folder in self.folders_of(file)] or lists
        pictures = list(pictures)
        for file in sorted(
            lists, key=lambda file: (stem_of(file) == "trainval", "train" not in stem_of(file))
        ):
            self.read_part_list(file, part_named(stem_of(file)) or "train", pictures)

    def read_part_list(self, file: str, part: str, pictures: Iterable[str]) -> None:
        by_ending = defaultdict(list)
        for picture in pictures:
            for name in (picture, os.path.splitext(picture)[0]):
                for ending in endings(name):
                    by_ending[ending].append(picture)
        for line in read_lines(file):
            names = endings(line.strip().replace("\\", "/"))
            for picture in next((by_ending[name] for name in names if name in by_ending), ()):
                self.listed_parts[picture].append(part)

    def is_part_list(self, file: str) -> bool:
        """A file such as val.txt, unless it labels an image of that name, as test_0042.txt may."""
        if not file.endswith(".txt") or not (part_named(stem_of(file)) or stem_of(file) == "trainval"):
            return False
        return "labels" not in file.split(os.sep)[-3:] and stem_of(file) not in self._picture_stems

    @cached_property
    def _picture_stems(self) -> set[str]:
        return set(map(stem_of, _pictures_in(files_below(self.images) if self.images else self.files)))

    def _relative(self, file: str) -> str:
        for folder in (self.images, self.root):
            if folder and file.startswith(prefix := os.path.join(folder, "")):
                return file[len(prefix) :]
        return file

    def _key(self, file: str) -> str:
        """The same for images/val/a.jpg and labels/val/a.txt."""
        *folders, name = self._relative(file).split(os.sep)
        kept = [folder for folder in folders if folder.lower() not in IMAGE_FOLDERS | _LABEL_FOLDERS]
        return os.sep.join([*kept, os.path.splitext(name)[0]])

    def _pictures_next_door(self) -> list[str]:
        """For a root such as labels/val, those in images/val."""
        root = PurePath(os.path.abspath(self.root))
        for depth, labels in enumerate([root, root.parent], 1):
            if labels.name.lower() in _LABEL_FOLDERS:
                above = os.path.normpath(os.path.join(self.root, *[os.pardir] * depth))
                for name in sorted(os.listdir(above)):
                    if name.lower() in IMAGE_FOLDERS:
                        self.images = os.path.normpath(os.path.join(above, name, root.relative_to(labels)))
                        return _pictures_in(files_below(self.images))
        return []


def files_below(root: str) -> list[str]:
    """Sorted, and by every route: a set may well link its parts to one folder of images."""
    found = dict(walk(root, by_every_route=True))
    for folder, why in found.items():
        if why:
            raise InputError(f"{folder}: {why}")
    return list(found)


def part_named(name: str) -> str | None:
    """train, val or test, for such names as "Training", "valid" and "test2017"."""
    match = _PART.fullmatch(name)
    return match[match.lastindex or 0].lower() if match else None


def endings(path: str) -> list[str]:
    """a/b/c, b/c and c."""
    names = path.split("/")
    return ["/".join(names[start:]) for start in range(len(names))]


def stem_of(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def read_lines(file: str) -> list[str]:
    with blaming(file), open(file, encoding="utf-8-sig") as text:
        return text.read().split("\n")


def picture_size(file: str) -> tuple[int, int]:
    """Width and height as a viewer shows them."""
    from cvtool.media.reading import frame_at

    with blaming(file):
        return frame_at(file).size


def _pictures_in(files: Iterable[str]) -> list[str]:
    return [file for file in files if os.path.splitext(file)[1].lower() in IMAGE_SUFFIXES]


def _is_structural(folder: str) -> bool:
    return bool(part_named(folder)) or folder.lower() in _LABEL_FOLDERS
