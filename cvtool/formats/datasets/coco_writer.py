"""COCO's instances JSON: one file, or a folder with the images and a file for each part."""

import os
from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from cvtool.formats.datasets.coco_schema import Annotation, Category, Id, Image, Rle
from cvtool.formats.datasets.dataset_writer import DatasetWriter, Example
from cvtool.formats.datasets.polygons import outlines
from cvtool.masks import area_of, to_runs
from cvtool.records import Object


class CocoWriter(DatasetWriter):
    name = "coco"
    holds = frozenset(["crowd regions", "masks", "scores", "difficult flags"])

    def image_folder(self, part: str | None) -> PurePath:
        return PurePath("images", part or "default")

    def write_labels(self, classes: dict[str, int]) -> None:
        is_from_coco = any(one.record.id is not None for one in self.examples)
        shift = 0 if is_from_coco else max(0, 1 - min(classes.values(), default=1))
        classes = {name: class_id + shift for name, class_id in classes.items()}
        parts: dict[str | None, list[Example]] = {} if self.examples else {None: []}
        for one in self.examples:
            parts.setdefault(one.record.part if self.output.folder else None, []).append(one)
        for part, members in parts.items():
            self.save(f"annotations/instances_{part or 'default'}.json", self._document(members, classes))

    def _document(self, members: list[Example], classes: dict[str, int]) -> bytes:
        image_ids = _kept_or_counted([one.record.id for one in members])
        object_ids = iter(_kept_or_counted([each.id for one in members for each in one.objects]))
        images, annotations = [], []
        for image_id, one in zip(image_ids, members, strict=True):
            name, record = os.fsencode(one.name).decode(errors="replace"), one.record
            images.append(Image(image_id, name, *one.size, None, record.part, record.frame, record.time))
            annotations += [_annotation(each, next(object_ids), image_id, classes) for each in one.objects]
        info = {"description": "Written by cvtool"}
        if members and not self.output.folder:  # so that reading it back finds the images
            folder = PurePath(os.path.abspath(members[0].record.path)).parents[len(members[0].name.parts) - 1]
            info["image_folder"] = os.path.relpath(
                folder, self.output.file.parent if self.output.file else "."
            )
        categories = [Category(class_id, name, "") for name, class_id in classes.items()]
        lists = {"licenses": [], "categories": categories, "images": images, "annotations": annotations}
        return msgspec.json.encode({"info": info, **lists}) + b"\n"


def _kept_or_counted(ids: list[Id | None]) -> Sequence[Id]:
    """The source's ids, if everything has one of its own."""
    kept = [each for each in ids if each is not None]
    return kept if len(set(kept)) == len(ids) else range(1, len(ids) + 1)


def _annotation(each: Object, own_id: Id, image_id: Id, classes: dict[str, int]) -> Annotation:
    x1, y1, x2, y2 = each.box
    annotation = Annotation(
        id=own_id,
        image_id=image_id,
        category_id=classes[each.label],
        bbox=(x1, y1, round(x2 - x1, 6), round(y2 - y1, 6)),
        area=each.area or (area_of(each.mask) if each.mask else round((x2 - x1) * (y2 - y1), 4)),
        segmentation=[],
        iscrowd=int(each.crowd),
        score=each.score,
        difficult=each.difficult,
    )
    if each.mask and each.crowd:
        annotation.segmentation = Rle(each.mask.size, to_runs(each.mask).tolist())
    elif each.mask:
        annotation.segmentation = [*outlines(each.mask)]
    return annotation
