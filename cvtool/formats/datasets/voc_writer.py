"""Pascal VOC: JPEGImages/, Annotations/ and ImageSets/. Corners are whole pixels, counted from 1."""

import os
from collections import defaultdict
from functools import cache
from html import escape
from pathlib import PurePath

from cvtool.formats.datasets.dataset_writer import DatasetWriter, Example
from cvtool.formats.text import printable


class VocWriter(DatasetWriter):
    name = "voc"
    holds = frozenset(["scores", "difficult flags"])
    label_folders = ("Annotations",)

    def image_folder(self, part: str | None) -> PurePath:
        return PurePath("JPEGImages")

    def write_labels(self, classes: dict[str, int]) -> None:
        lists = defaultdict(list)
        for one in self.examples:
            self.save("Annotations" / one.name.with_suffix(".xml"), self._document(one).encode())
            lists[one.record.part or "default"].append(f"{one.name.with_suffix('')}\n")
        assert self.output.folder
        for part in ("train", "val", "test", "default"):  # an earlier split's list must not outlive it
            if (self.output.folder / f"ImageSets/Main/{part}.txt").exists():
                lists.setdefault(part, [])
        for part, names in lists.items():
            self.save(f"ImageSets/Main/{part}.txt", os.fsencode("".join(names)))
        self.save("classes.txt", "".join(f"{printable(name)}\n" for name in classes).encode())

    def _document(self, one: Example) -> str:
        lines = [
            f"<annotation>\n  <folder>JPEGImages</folder>\n  <filename>{_text(str(one.name))}</filename>",
            f"  <size><width>{one.size[0]}</width><height>{one.size[1]}</height><depth>3</depth></size>",
        ]
        for each in one.objects:
            x1, y1, x2, y2 = each.box
            left, top = min(round(x1) + 1, one.size[0]), min(round(y1) + 1, one.size[1])
            right, bottom = max(round(x2), left), max(round(y2), top)
            if left == right and top == bottom:  # readers take equal corners for a stray click
                self.lost["boxes of a single pixel"] += 1
                continue
            score = "" if each.score is None else f"<score>{each.score}</score>"
            lines.append(
                f"  <object>\n    <name>{_text(each.label)}</name>{score}\n    <pose>Unspecified</pose>"
                f"<truncated>0</truncated><difficult>{each.difficult:d}</difficult>\n    <bndbox><xmin>{left}"
                f"</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox>\n  </object>"
            )
        return "\n".join([*lines, "</annotation>\n"])


@cache
def _text(text: str) -> str:
    return escape(printable(text), quote=False)
