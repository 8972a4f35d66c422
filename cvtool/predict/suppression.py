"""Non-maximum suppression."""

import numpy as np

from cvtool.backends.network import Array


def suppress_overlaps(boxes: Array, classes: Array, most_iou: float) -> Array:
    """Of (N, 4) xyxy boxes, best first: those that no better, kept box of their class overlaps by more."""
    edges = boxes.T.astype(np.float64)
    areas = (edges[2] - edges[0]) * (edges[3] - edges[1])
    is_kept = np.zeros(len(boxes), bool)
    for each in np.unique(classes):
        waiting = np.flatnonzero(classes == each)
        while len(waiting):
            best, rest = waiting[0], waiting[1:]
            is_kept[best] = True
            own, others = edges[:, best, None], edges[:, rest]
            across, down = (np.minimum(own[2:], others[2:]) - np.maximum(own[:2], others[:2])).clip(0)
            shared = across * down
            waiting = rest[shared <= most_iou * (areas[best] + areas[rest] - shared)]
    return np.flatnonzero(is_kept)
