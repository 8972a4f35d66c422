"""A mask for each box, from SAM 2.1."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.backends.gpu_network import GpuNetwork, run_holding
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Network, Recipe, load_network
from cvtool.masks import Patch, area_of, whole_pixels
from cvtool.media.frame import Frame, Size
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.fitting import run_on_frame
from cvtool.records import Box, Mask, Object

Logits = NDArray[np.float32]

# Each box in the decoder takes about 20 MB.
_BOXES_AT_ONCE = 8
# Boxes are often a little tight, which would cut a flat edge into the mask.
BOX_MARGIN = 0.03
# Of the mask's area.
SPECK_SHARE = 0.02
# Pillow is done with fewer pixels before their turn on a GPU would come.
_LEAST_FOR_GPU = 250_000


def tidied(logits: Logits) -> Logits:
    """Without the specks and pinholes that SAM leaves where it is unsure."""
    from scipy import ndimage

    least = SPECK_SHARE * np.count_nonzero(logits > 0)
    for sign in (1, -1):
        pieces, count = ndimage.label(sign * logits > 0)
        if count > 1:
            areas = np.bincount(pieces.ravel())
            is_speck = areas < min(least, areas[1:].max())
            is_speck[0] = False
            logits = np.where(is_speck[pieces], -logits, logits)
    return logits


class BoxMasks:
    def __init__(self, model: str) -> None:
        self.checkpoint = find_checkpoint(model)
        self.checkpoint.require_task("masks")

    def load(self, hardware: Hardware) -> None:
        self.side: int = self.checkpoint.settings("config.json")["prompt_encoder_config"]["image_size"]
        self.encode_image, self.encode_boxes, self.decode = (
            load_network(Recipe(f"cvtool.models.sam.checkpoint:load_{part}", self.checkpoint), hardware)
            for part in ("image_encoder", "box_encoder", "mask_decoder")
        )

    def add_masks(
        self, objects: Sequence[Object], frame: Frame, finish: Callable[[Logits], Logits] = tidied
    ) -> None:
        if not objects:
            return
        features = run_on_frame(self.encode_image, frame, (self.side, self.side), held_from=0)
        boxes = np.array([found.box for found in objects]) * self.side / np.tile(frame.size, 2)
        (prompts,) = run_holding(self.encode_boxes, boxes.astype(np.float32), held_from=0)
        for start in range(0, len(objects), _BOXES_AT_ONCE):
            together = slice(start, start + _BOXES_AT_ONCE)
            (logits,) = self.decode(prompts[together], *features)
            for found, coarse in zip(objects[together], logits, strict=True):
                found.mask = mask_in_box(finish(coarse), found.box, frame.size, self.decode)
                found.area = found.area and area_of(found.mask)  # a data set's was that of the box


def mask_in_box(logits: Logits, box: Box, size: Size, network: Network | None = None) -> Mask:
    left, top, right, bottom = box
    across, down = BOX_MARGIN * (right - left), BOX_MARGIN * (bottom - top)
    widened = left - across, top - down, right + across, bottom + down
    return upsample_in_box(logits, widened, size, network).encode((size[1], size[0]))


def upsample_in_box(logits: Logits, box: Box, size: Size, network: Network | None = None) -> Patch:
    """Where `logits`, stretched over a picture of `size`, are positive; only `box` is computed,
    on the GPU if `network` is on one."""
    left, top, right, bottom = whole_pixels(box, size)
    if right <= left or bottom <= top:
        return Patch(np.zeros((0, 0), bool))
    rows, columns = logits.shape
    region = (
        left * columns / size[0],
        top * rows / size[1],
        right * columns / size[0],
        bottom * rows / size[1],
    )
    width, height = right - left, bottom - top
    if isinstance(network, GpuNetwork) and width * height >= _LEAST_FOR_GPU:
        return Patch(network.upsample_and_decide(logits[None], region, (width, height), 0), left, top)
    stretched = Image.fromarray(logits).resize((width, height), Image.Resampling.BILINEAR, region)
    return Patch(np.asarray(stretched) > 0, left, top)
