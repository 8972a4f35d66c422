"""A data set's masks: whether it has those that a task needs, and how far they can be scaled down."""

import math

import numpy as np

from cvtool.errors import CvtoolError
from cvtool.masks import area_of, to_runs
from cvtool.records import Mask, Object, Record, Segment
from cvtool.training.data import Data
from cvtool.wording import examples

# Scaling down leaves all but the thinnest fifth of the masks this many pixels thick.
LEAST_THICKNESS, THIN_PERCENTILE = 8, 20


def masked(record: Record) -> list[tuple[Object | Segment, Mask]]:
    return [
        (found, found.mask) for found in (*(record.objects or ()), *(record.segments or ())) if found.mask
    ]


def require_masks(data: Data) -> None:
    if bare := [
        record.path for record in (*data.train, *data.val) if len(masked(record)) < len(record.findings)
    ]:
        raise CvtoolError(
            f"masks are needed (`cvtool instances --boxes` makes them), and missing in {examples(bare)}"
        )


def require_objects(data: Data, task: str) -> None:
    if any(segment.thing is None for record in data.train for segment in record.segments or ()):
        raise CvtoolError(
            f"these are masks of classes; {task} needs one mask per object (or use `finetune segment`)"
        )


def sampled_masks(data: Data) -> list[Mask]:
    return [mask for record in data.train[:: math.ceil(len(data.train) / 100)] for _, mask in masked(record)]


def thickness(mask: Mask) -> float:
    """The mean height of a mask's runs says how thick the thing is, whether there is one or a hundred."""
    return area_of(mask) / max(1, len(to_runs(mask)) // 2)


def working_size(data: Data) -> int | None:
    """The short side to scale large photos to; None if they are small, or show small things."""
    if not (masks := sampled_masks(data)):
        return None
    short_side = np.median([min(mask.size) for mask in masks])
    thin = np.percentile([thickness(mask) / min(mask.size) for mask in masks], THIN_PERCENTILE)
    needed = max(384, LEAST_THICKNESS / max(thin, 1e-9))
    return math.ceil(needed / 32) * 32 if needed < short_side / 1.5 else None
