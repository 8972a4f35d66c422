"""What a user can ask of a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

from cvtool.predict.catalogue import DEFAULT_MASK_MODEL


@dataclass(frozen=True)
class Request:
    model: str
    threshold: float | None = None
    labels: Sequence[str] = ()
    """The classes to report; all, if empty."""
    size: int | None = None
    mask_model: str = DEFAULT_MASK_MODEL
    iou: float | None = None
    """For non-maximum suppression."""
    names: str | None = None
    """The file that names the classes of Darknet weights."""
    tile: int | None = None
    """The side of the tiles in which objects are also looked for."""
    top: int | None = None

    @property
    def likeliest(self) -> int:
        """How many of a classifier's classes count. Of a few `labels`, all are among the likeliest five."""
        return self.top or (1 if self.labels else 5)
