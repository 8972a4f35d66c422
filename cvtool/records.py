"""The types that every command speaks. docs/records.md describes their JSON form."""

import base64
import os
from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct, json

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright picture."""

ClassTable = Mapping[int, str]
"""Class names by id."""

BACKGROUND = "background"
"""The name of the class, if a data set has one, for what is none of the others."""


Polygon = list[float]
"""x, y, x, y, ... in pixels."""


class Mask(Struct, omit_defaults=True, gc=False):
    """COCO's compressed run-length encoding, at the size (height, width) of the whole picture."""

    size: tuple[int, int]
    counts: str
    polygons: list[Polygon] | None = None
    """The outlines that it was drawn as, if any, so that a converted data set keeps their corners."""


class Object(Struct, kw_only=True, omit_defaults=True, gc=False):
    label: str
    class_id: int | None = None
    score: float | None = None
    box: Box
    mask: Mask | None = None
    track_id: int | None = None
    """The same in every frame of a video that shows this object."""
    id: int | str | None = None
    area: int | float | None = None
    crowd: bool = False
    """Many objects under one label. Like a `difficult` one, it is neither required nor wrong to find."""
    difficult: bool = False


class Segment(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Pixels of one class or, in a panoptic record, of one object. Segments never overlap."""

    label: str
    class_id: int | None = None
    score: float | None = None
    thing: bool | None = None
    area: int
    mask: Mask
    id: int | str | None = None
    crowd: bool = False


class Label(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A class of the whole picture or clip."""

    label: str
    class_id: int | None = None
    score: float | None = None


Finding = Object | Segment | Label


def track_of(finding: Finding) -> int | None:
    return finding.track_id if isinstance(finding, Object) else None


class PathRecord(Struct, kw_only=True, omit_defaults=True):
    """A line about one input. JSON holds only Unicode, so other names also get their exact bytes."""

    path: str
    path_base64: str | None = None

    @classmethod
    def about(cls, file: str, **fields: Any) -> Self:
        """`file` is a name as Python's `os` functions give and take it."""
        exact = os.fsencode(file)
        path = exact.decode(errors="replace")
        encoded = None if path.encode() == exact else base64.b64encode(exact).decode()
        return cls(path=path, path_base64=encoded, **fields)

    def as_dict(self) -> dict[str, Any]:
        """As its JSON line has it."""
        return dict(json.decode(json.encode(self)))

    @property
    def file(self) -> str:
        """The name that opens the input."""
        return os.fsdecode(base64.b64decode(self.path_base64) if self.path_base64 else self.path.encode())


class Record(PathRecord, kw_only=True):
    """What is in one image or video frame, or why an input failed."""

    id: int | str | None = None
    """Of the image, in the COCO file that it came from."""
    part: str | None = None
    """train, val or test, in a data set that is split."""
    frame: int | None = None
    time: float | None = None
    start: float | None = None
    end: float | None = None
    """`start` and `end` are the seconds that a window of a video spans."""
    width: int | None = None
    height: int | None = None
    model: str | None = None
    names: str | None = None
    """The file that named the classes of `model`, if that has no names of its own."""
    threshold: float | None = None
    carried: bool = False
    """The model did not run on this frame: its findings come from frames nearby."""
    objects: list[Object] | None = None
    segments: list[Segment] | None = None
    labels: list[Label] | None = None
    embedding: list[float] | None = None
    error: str | None = None

    @property
    def findings(self) -> list[Finding]:
        return [*(self.objects or ()), *(self.segments or ()), *(self.labels or ())]
