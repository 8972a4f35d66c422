"""The types that every command speaks. docs/records.md describes their JSON form."""

import base64
import os
from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright picture."""

ClassTable = Mapping[int, str]
"""Class names by id."""


class Mask(Struct, gc=False):
    """COCO's compressed run-length encoding, at the size (height, width) of the whole picture."""

    size: tuple[int, int]
    counts: str


class Object(Struct, kw_only=True, omit_defaults=True, gc=False):
    label: str
    class_id: int | None = None
    score: float | None = None
    box: Box
    mask: Mask | None = None


class Segment(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Pixels of one class or, in a panoptic record, of one object. Segments never overlap."""

    label: str
    class_id: int | None = None
    score: float | None = None
    thing: bool | None = None
    area: int
    mask: Mask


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

    @property
    def file(self) -> str:
        """The name that opens the input."""
        return os.fsdecode(base64.b64decode(self.path_base64) if self.path_base64 else self.path.encode())


class Record(PathRecord, kw_only=True):
    """What is in one image or video frame, or why an input failed."""

    frame: int | None = None
    time: float | None = None
    width: int | None = None
    height: int | None = None
    model: str | None = None
    threshold: float | None = None
    objects: list[Object] | None = None
    segments: list[Segment] | None = None
    error: str | None = None

    @property
    def findings(self) -> list[Object | Segment]:
        return [*(self.objects or ()), *(self.segments or ())]
