"""The formats that can be written and read. Light to import, so that `--help` can list them."""

import re
from dataclasses import dataclass
from enum import Enum, auto


class Layout(Enum):
    STREAM = auto()
    """One file, or standard output."""
    FOLDER = auto()
    """A folder of files."""
    FILE_OR_FOLDER = auto()
    """One file or standard output; or, if `-o` is not named like a file, a folder with the images too."""
    FILE_PER_INPUT = auto()
    """A folder; or, with a single input, the one file that `-o` names, or standard output."""


@dataclass(frozen=True)
class Format:
    writer: str
    """"module:class" of a `Writer`, imported only when used."""
    layout: Layout = Layout.STREAM
    suffixes: tuple[str, ...] = ()
    """`-o` ending in one of these names one file; it implies the first format that lists it."""
    needs_pixels: bool = False
    keeps_sound: bool = False
    is_dataset: bool = False
    ending: str = ""
    """A pattern for what follows an input's stem in the names of the files made from it."""
    is_plain_text: bool = False
    """Its suffix says too little to imply it, and a single input's file can go to a terminal."""
    has_summary: bool = False
    """Whether it writes a file about all inputs together, as a data set does."""

    @property
    def gathers(self) -> bool:
        return self.is_dataset or self.has_summary

    @property
    def is_lines(self) -> bool:
        """Whether its output is that of each input, one after the other."""
        return self.layout is Layout.STREAM and not self.gathers


PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".gif", ".bmp", ".avif", ".heic")
MOVIE_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm")
ANY_MEDIA = "|".join(map(re.escape, PICTURE_SUFFIXES + MOVIE_SUFFIXES))
_FRAME = r"(_f\d{6,})?"
_OBJECT = _FRAME + r"_\d+_[\w-]*"

FORMATS = {
    "jsonl": Format("cvtool.formats.jsonl:JsonlWriter", suffixes=(".jsonl",)),
    "csv": Format("cvtool.formats.csv:CsvWriter", suffixes=(".csv",)),
    "table": Format("cvtool.formats.table:TableWriter"),
    "paths": Format("cvtool.formats.paths:PathsWriter"),
    "paths0": Format("cvtool.formats.paths:NulPathsWriter"),
    "coco": Format("cvtool.formats.datasets.coco_writer:CocoWriter", Layout.FILE_OR_FOLDER, is_dataset=True),
    "yolo": Format("cvtool.formats.datasets.yolo_writer:YoloWriter", Layout.FOLDER, is_dataset=True),
    "voc": Format("cvtool.formats.datasets.voc_writer:VocWriter", Layout.FOLDER, is_dataset=True),
    "label-studio": Format(
        "cvtool.formats.datasets.label_studio_writer:LabelStudioWriter",
        Layout.FILE_OR_FOLDER,
        is_dataset=True,
    ),
    "mot": Format(
        "cvtool.formats.mot:MotWriter", Layout.FILE_PER_INPUT, (".txt",), ending=r"\.txt", is_plain_text=True
    ),
    "overlay": Format(
        "cvtool.formats.pictures.overlay:OverlayWriter",
        Layout.FILE_PER_INPUT,
        PICTURE_SUFFIXES + MOVIE_SUFFIXES,
        ending=ANY_MEDIA,
        needs_pixels=True,
        keeps_sound=True,
    ),
    "crops": Format(
        "cvtool.formats.pictures.crops:CropWriter",
        Layout.FOLDER,
        ending=_OBJECT + r"\.(png|jpg)",
        needs_pixels=True,
    ),
    "masks": Format(
        "cvtool.formats.pictures.id_maps:IdMapWriter",
        Layout.FOLDER,
        ending=_FRAME + r"\.png|\.mov",
        has_summary=True,
        needs_pixels=True,
        keeps_sound=True,
    ),
    "cutouts": Format(
        "cvtool.formats.pictures.cutouts:CutoutWriter",
        Layout.FOLDER,
        ending=_OBJECT + r"\.png|\.mov",
        needs_pixels=True,
        keeps_sound=True,
    ),
}

READERS = {
    "jsonl": "cvtool.formats.jsonl",
    "coco": "cvtool.formats.datasets.coco_reader",
    "panoptic": "cvtool.formats.datasets.panoptic",
    "yolo": "cvtool.formats.datasets.yolo_reader",
    "voc": "cvtool.formats.datasets.voc_reader",
    "label-studio": "cvtool.formats.datasets.label_studio_reader",
    "masks": "cvtool.formats.datasets.class_masks",
    "instances": "cvtool.formats.datasets.id_masks",
    "kinetics": "cvtool.formats.datasets.kinetics",
    "folders": "cvtool.formats.datasets.folders",
}
"""Modules with `recognises(tree) -> bool` and `read(tree) -> Dataset`."""
