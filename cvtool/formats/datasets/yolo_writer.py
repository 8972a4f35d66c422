"""YOLO: images/, labels/ and data.yaml. Objects with masks become polygons."""

from pathlib import PurePath

import numpy as np
import yaml

from cvtool.formats.datasets.dataset_writer import DatasetWriter
from cvtool.formats.datasets.polygons import box_outline, single_outline
from cvtool.records import Object


class YoloWriter(DatasetWriter):
    name = "yolo"
    holds = frozenset(["masks"])
    label_folders = ("labels",)

    def image_folder(self, part: str | None) -> PurePath:
        return PurePath("images", part or "")

    def write_labels(self, classes: dict[str, int]) -> None:
        indices = {name: index for index, name in enumerate(classes)}
        # Ultralytics reads all rows as polygons if any is one, so boxes must then be polygons too.
        has_polygons = any(each.mask for one in self.examples for each in one.objects)
        for one in self.examples:
            rows = [_row(each, indices[each.label], *one.size, has_polygons) for each in one.objects]
            self.save(
                PurePath("labels", one.record.part or "", one.name.with_suffix(".txt")),
                "".join(rows).encode(),
            )
        parts = {one.record.part for one in self.examples}
        folders: dict[str, object] = {
            part: f"images/{part}" for part in ("train", "val", "test") if part in parts
        }
        train = folders.get("train") or next(iter(folders.values()), "images")
        # Trainers refuse a file that lacks either of train and val.
        settings = {"train": train, "val": train, **folders, "nc": len(classes), "names": list(classes)}
        self.save("data.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode())


def _row(each: Object, index: int, width: int, height: int, as_polygon: bool) -> str:
    x1, y1, x2, y2 = each.box
    if as_polygon:
        polygon = (each.mask and single_outline(each.mask)) or box_outline(each.box)
        shares = (np.reshape(polygon, (-1, 2)) / (width, height)).clip(0, 1).ravel()
        return f"{index}{' %.6f' * len(shares)}\n" % tuple(shares.tolist())
    centre_x, centre_y = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height
    return f"{index} {centre_x:.6f} {centre_y:.6f} {(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
