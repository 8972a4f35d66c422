"""Each object's rings: the other objects' pixels that lie within some radii of it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cvtool.models.kernels.rewards import Truth


def truth_of(id_maps: Tensor, radii: Sequence[float]) -> Truth:
    """`id_maps` are (B, H, W): objects positive, background 0, unknown negative. `radii` ascend."""
    parts = zip(*(_survey(ids, radii) for ids in id_maps.numpy()), strict=True)
    return Truth(*(pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True) for rows in parts))


def _survey(any_ids: NDArray[np.integer], radii: Sequence[float]) -> tuple[NDArray[np.int64], ...]:
    """One map's row of each of `Truth`'s fields. The work on an object is confined to its surroundings."""
    is_present = np.bincount(any_ids.clip(0).ravel()) > 0
    is_present[0] = False
    ids = np.where(any_ids < 0, -1, is_present.cumsum()[any_ids.clip(0)])
    sizes = np.zeros((1 + is_present.sum(), 1 + len(radii)), np.int64)
    sizes[:, 0] = np.bincount(ids.clip(0).ravel())
    pixels, reach = np.arange(ids.size).reshape(ids.shape), int(radii[-1])
    entries = [np.zeros((0, 3), np.int64)]
    for number, box in enumerate(ndimage.find_objects(ids.clip(0)), 1):
        window = tuple(slice(max(0, span.start - reach), span.stop + reach) for span in box)
        is_outside = ids[window] != number
        is_other = is_outside & (ids[window] > 0)
        if is_other.any():
            ring = 1 + np.searchsorted(radii, ndimage.distance_transform_edt(is_outside)[is_other])
            found = np.column_stack([pixels[window][is_other], np.full_like(ring, number), ring])
            entries.append(found[ring <= len(radii)])
            sizes[number, 1:] = np.bincount(ring, minlength=len(radii) + 1)[1 : len(radii) + 1].cumsum()
    return ids.ravel(), sizes, np.concatenate(entries)
