"""Where a picture has changed by more than noise.

Vectors alone cannot tell: in a flat, noisy area an encoder copies from wherever the noise happens to
fit, and the decoded noise then really does move. But noise averages out over a few pixels, and does
not build up over a few frames as movement does.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.motion.luma import Luma

FRAMES_APART = 3
_AVERAGED = 4
# In levels of brightness, out of 255.
_LEAST_CHANGE = 3.5
_MOST_NOISE = 4
# Coarse quantisation makes edges flicker in proportion to their contrast.
_FLICKER = 0.1


def changed_blocks(earlier: Luma, picture: Luma, block: int) -> NDArray[np.bool_]:
    return changed_between(averaged(earlier), averaged(picture), block)


def averaged(picture: Luma) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(picture).reduce(_AVERAGED), np.float32)


def changed_between(
    before: NDArray[np.float32], levels: NDArray[np.float32], block: int
) -> NDArray[np.bool_]:
    """For pictures that are `averaged` already."""
    side = block // _AVERAGED
    # A change that a whole block shares is one of light or exposure.
    change, contrast = _block_deviations(np.stack([levels - before, levels]), side)
    noise = min(np.partition(change, change.size // 2, axis=None)[change.size // 2], _MOST_NOISE)
    changed: NDArray[np.bool_] = change > _LEAST_CHANGE + 2 * noise + _FLICKER * contrast
    return changed


def _block_deviations(layers: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    rows, columns = (np.minimum(length - np.arange(0, length, side), side) for length in layers.shape[1:])
    counts = np.outer(rows, columns).astype(np.float32)
    variances = _block_sums(layers * layers, side) / counts - (_block_sums(layers, side) / counts) ** 2
    deviations: NDArray[np.float32] = np.sqrt(variances.clip(min=0))
    return deviations


def _block_sums(layers: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """The last blocks may be cut short."""
    for _ in range(2):
        sums = layers[:, ::side].copy("K")
        for lines in (layers[:, start::side] for start in range(1, side)):
            sums[:, : lines.shape[1]] += lines
        layers = sums.swapaxes(1, 2)
    return layers
