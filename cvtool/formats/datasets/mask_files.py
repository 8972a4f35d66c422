"""Pictures of numbers or colours, one for each image: what class masks and id masks have in common."""

import os
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unicodedata import normalize

import msgspec
import numpy as np
from PIL import Image

from cvtool.cores import available_cores
from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import blaming, log
from cvtool.formats.datasets.tables import delimiter_of_header, table_rows
from cvtool.formats.datasets.tree import Tree, picture_size, read_lines
from cvtool.media.frame import check_size
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.records import Record
from cvtool.regions import ValueRuns
from cvtool.wording import examples

LEGEND = "legend.csv"
GREY = 0x010101


@dataclass
class MaskFile:
    path: str
    runs: ValueRuns
    areas: dict[int, int]
    """Pixels of each value."""
    colours: dict[int, int] | None
    """0xRRGGBB of each value, unless the file is plain grey."""
    is_indexed: bool
    """Whether values are numbers, rather than the colours themselves."""


class LegendRow(msgspec.Struct):
    value: int
    file: str = ""
    frame: int | None = None
    label: str = ""
    class_id: int | None = None
    score: float | None = None


def load_mask(path: str) -> MaskFile:
    with blaming(path), Image.open(path) as image:
        check_size(*image.size)
        if image.mode in ("RGB", "RGBA", "LA"):
            pixels = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
            runs = ValueRuns.of(np.where(pixels & 0xFF, pixels >> 8, 0))
            areas = runs.areas()
            return MaskFile(path, runs, areas, {value: value for value in areas}, is_indexed=False)
        runs = ValueRuns.of(np.asarray(image.convert("L") if image.mode == "1" else image))
        areas, colours = runs.areas(), None
        if image.mode == "P":
            palette = bytes(image.getpalette() or ())
            colours = {value: int.from_bytes(palette[3 * value : 3 * value + 3]) for value in areas}
        return MaskFile(path, runs, areas, colours, is_indexed=True)


def load_masks(paths: Collection[str]) -> list[MaskFile]:
    with ThreadPoolExecutor(min(8, available_cores())) as pool:
        return list(pool.map(load_mask, paths))


def mask_paths(tree: Tree, folders: Collection[str], or_any: bool = False) -> list[str]:
    """The pictures in folders of those names; failing that, and with `or_any`, all pictures."""
    pictures = tree.ending_in(*IMAGE_SUFFIXES)
    inside = [file for file in pictures if any(name in folders for name in tree.folders_of(file))]
    is_inside = any(name.lower() in folders for name in os.path.abspath(tree.root).split(os.sep)[-1:])
    return inside or (pictures if or_any or is_inside else [])


def blank_records(tree: Tree, paths: list[str]) -> dict[str, Record]:
    """A record for the image of each mask. Masks with no images at all are read on their own."""
    if not paths:
        raise InputError(f"{tree.path} holds no masks; put them in masks/, beside images/")
    pictures = tree.pictures(paths)
    pairs = tree.pair(paths, pictures)
    if pictures and not tree.about:
        if orphans := [path for path, picture in pairs.items() if picture is None]:
            raise InputError(
                f"there is no image for {examples(orphans)}; if they are elsewhere, use --images"
            )
        if bare := sorted(set(pictures).difference(pairs.values())):
            log.warning(f"{tree.path}: left out images that have no mask: {examples(bare)}")
    files = {path: picture or os.path.splitext(path)[0] for path, picture in pairs.items()}
    tree.read_part_lists(files.values(), "segmentation")
    return {path: Record.about(file, part=tree.part_of(file, path)) for path, file in files.items()}


def take_size(record: Record, mask: MaskFile) -> None:
    record.height, record.width = height, width = mask.runs.size
    if os.path.isfile(record.file) and (size := picture_size(record.file)) != (width, height):
        raise InputError(
            f"{mask.path} is {width}×{height}, but {record.path} is {size[0]}×{size[1]}; "
            "export the mask at the size of its image"
        )


def read_legend(tree: Tree) -> dict[str, dict[int, LegendRow]] | None:
    """The legend that `--to masks` writes: rows by value, for each file, or under "" for all files."""
    path = os.path.isdir(tree.path) and tree.nearby(LEGEND)
    if not path:
        return None
    lines = read_lines(path)
    delimiters = (delimiter_of_header(line, ["value"], ["label"]) for line in lines)
    header_at, delimiter = next(((at, each) for at, each in enumerate(delimiters) if each), (0, None))
    if not delimiter:
        raise InputError(f"{path} needs a header with the columns value and label")
    legend: dict[str, dict[int, LegendRow]] = defaultdict(dict)
    for number, cells in table_rows(lines, header_at, delimiter):
        with blaming(f"{path}, line {number}"):
            written = {name: _as_written(cell) for name, cell in cells.items()}
            row = msgspec.convert(written, LegendRow, strict=False)
            if row.file and not row.label:
                raise InputError("an object needs a label")
        legend[row.file and legend_key(os.path.join(os.path.dirname(path), row.file))][row.value] = row
    return legend


def legend_key(mask: str) -> str:
    """A Mac spells accents in file names its own way."""
    return normalize("NFC", os.path.normpath(mask))


def _as_written(cell: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
