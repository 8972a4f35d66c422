"""images/ with instances/: masks in which each object has a number or colour of its own, and 0 is none."""

from cvtool.errors import InputError
from cvtool.formats.datasets.class_names import read_class_names
from cvtool.formats.datasets.dataset import UNNAMED_OBJECT, Dataset
from cvtool.formats.datasets.mask_files import (
    LegendRow,
    MaskFile,
    blank_records,
    legend_key,
    load_masks,
    mask_paths,
    read_legend,
    take_size,
)
from cvtool.formats.datasets.tree import ID_MASK_FOLDERS, Tree
from cvtool.records import BACKGROUND, Object
from cvtool.regions import box_of

_VOC_OUTLINE = 255, 0xE0E0C0
"""The index and colour of the unlabelled band that VOC draws around objects."""


def recognises(tree: Tree) -> bool:
    legend = read_legend(tree)
    return bool(mask_paths(tree, ID_MASK_FOLDERS)) if legend is None else "" not in legend


def read(tree: Tree) -> Dataset:
    legend = read_legend(tree)
    paths = mask_paths(tree, ID_MASK_FOLDERS) or mask_paths(tree, ["masks"], or_any=True)
    records = {path: record for path, record in blank_records(tree, paths).items() if tree.wants(record.part)}
    names = [name for name in read_class_names(tree).names if name.lower() != BACKGROUND]
    unlisted = LegendRow(0, label=names[0] if len(names) == 1 else UNNAMED_OBJECT, class_id=1)
    classes = {1: unlisted.label} if legend is None else {}
    for mask in load_masks(records):
        record = records[mask.path]
        take_size(record, mask)
        rows = dict.fromkeys(mask.areas, unlisted) if legend is None else legend[legend_key(mask.path)]
        record.objects = _objects(mask, rows)
        for each in record.objects:
            if each.label not in classes.values():
                classes[max(classes, default=0) + 1 if each.class_id is None else each.class_id] = each.label
    return Dataset(list(records.values()), classes)


def _objects(file: MaskFile, rows: dict[int, LegendRow]) -> list[Object]:
    objects, masks = [], file.runs.masks()
    for value, area in file.areas.items():
        if value == 0 or (value, (file.colours or {}).get(value)) == _VOC_OUTLINE:
            continue
        if value not in rows:
            raise InputError(
                f"{file.path} holds the value {value}, which the legend does not list; "
                "add a row for it to legend.csv"
            )
        row, mask = rows[value], masks[value]
        objects.append(
            Object(
                label=row.label,
                class_id=row.class_id,
                score=row.score,
                box=box_of(mask),
                mask=mask,
                area=area,
            )
        )
    return objects
