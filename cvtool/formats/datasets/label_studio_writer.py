"""Label Studio's tasks. Scored results become predictions to review, and the rest annotations."""

import os
from html import escape
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import msgspec

from cvtool.formats.datasets.dataset_writer import DatasetWriter, Example
from cvtool.formats.datasets.label_studio_reader import LOCAL_FILES
from cvtool.formats.datasets.polygons import single_outline
from cvtool.formats.text import printable
from cvtool.records import Finding, Label, Object

_CONTROLS = {"label": ("RectangleLabels", "Label"), "polygon": ("PolygonLabels", "Label")}
_CONTROLS["choice"] = ("Choices", "Choice")


class LabelStudioWriter(DatasetWriter):
    name = "label-studio"
    holds = frozenset(["masks", "scores", "whole-image labels"])

    def image_folder(self, part: str | None) -> PurePath:
        return PurePath("images", part or "")

    def write_labels(self, classes: dict[str, int]) -> None:
        self._used: set[str] = set()
        is_predicted = any(each.score is not None for one in self.examples for each in one.record.findings)
        self.save("tasks.json", msgspec.json.encode([self._task(one, is_predicted) for one in self.examples]))
        if self.output.folder:
            lines = ['<View>\n  <Image name="image" value="$image"/>']
            for name in sorted(self._used):
                control, option = _CONTROLS[name]
                options = "".join(f'\n    <{option} value="{escape(printable(each))}"/>' for each in classes)
                lines.append(f'  <{control} name="{name}" toName="image">{options}\n  </{control}>')
            self.save("label_config.xml", "\n".join([*lines, "</View>\n"]).encode())

    def _task(self, one: Example, is_predicted: bool) -> dict[str, Any]:
        record = one.record
        folder = self.output.folder
        file = Path(folder / self.image_folder(record.part) / one.name if folder else record.file).absolute()
        served = os.path.normpath(
            file.relative_to(Path.cwd() if file.is_relative_to(Path.cwd()) else file.anchor)
        )
        data: dict[str, object] = {"image": LOCAL_FILES + quote(os.fsencode(served))}
        extras = {"width": record.width, "height": record.height, "part": record.part, "frame": record.frame}
        data |= {key: value for key, value in extras.items() if value is not None}
        findings: list[Finding] = [*one.objects, *(record.labels or ())]
        regions = [self._region(each, number, *one.size) for number, each in enumerate(findings)]
        if is_predicted:
            return {"data": data, "predictions": [{"model_version": record.model or "", "result": regions}]}
        return {"data": data, "annotations": [{"result": regions}]}

    def _region(self, each: Finding, number: int, width: int, height: int) -> dict[str, Any]:
        name, value = _value(each, width, height)
        self._used.add(name)
        kind = _CONTROLS[name][0].lower()
        region: dict[str, Any] = {"id": f"r{number}", "from_name": name, "to_name": "image", "type": kind}
        if not isinstance(each, Label):
            region |= {"original_width": width, "original_height": height, "image_rotation": 0}
        if each.score is not None:
            region["score"] = each.score
        return region | {"value": {**value, kind: [each.label]}}


def _value(each: Finding, width: int, height: int) -> tuple[str, dict[str, Any]]:
    """The control that shows it, and its shape in per cent."""
    if not isinstance(each, Object):
        return "choice", {}

    def per_cent(x: float, y: float) -> tuple[float, float]:
        return round(100 * x / width, 5), round(100 * y / height, 5)

    if each.mask and (polygon := single_outline(each.mask)):
        return "polygon", {"points": list(map(per_cent, polygon[::2], polygon[1::2])), "closed": True}
    x1, y1, x2, y2 = each.box
    numbers = (*per_cent(x1, y1), *per_cent(x2 - x1, y2 - y1), 0)
    return "label", dict(zip(("x", "y", "width", "height", "rotation"), numbers, strict=True))
