"""`--tile`: any predictor of objects, run on overlapping tiles and on the whole picture."""

import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from msgspec import structs
from PIL import Image

from cvtool.backends.hardware import Hardware
from cvtool.masks import Patch
from cvtool.media.frame import Frame, Pixels, Size
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.overlaps import as_box
from cvtool.predict.predictor import Predictor
from cvtool.predict.seams import View, Window, merged
from cvtool.records import Box, Object, Record

# The least share of a tile's side that its neighbour sees too.
_OVERLAP = 0.25


class TiledObjects:
    def __init__(self, finder: Predictor, side: int, masks: BoxMasks | None = None) -> None:
        """`masks` runs after merging: once for each object, on the pixels around it."""
        self._finder = finder
        self._side = side
        self._masks = masks
        self.classes = finder.classes

    def load(self, hardware: Hardware) -> None:
        self._finder.load(hardware)
        if self._masks:
            self._masks.load(hardware)
        self._pool = ThreadPoolExecutor(hardware.workers)

    def predict(self, record: Record, frame: Frame) -> None:
        if max(frame.size) <= self._side:
            self._finder.predict(record, frame)
            if self._masks:
                self._masks.add_masks(record.objects or [], frame)
            return
        picture, blank = frame.picture(), structs.replace(record)

        def look(window: Window) -> View:
            tile = _Crop(picture, window)
            part = structs.replace(blank, width=tile.size[0], height=tile.size[1])
            self._finder.predict(part, tile)
            return View(window, [tile.placed(found) for found in part.objects or ()])

        whole = (0, 0, *frame.size)
        self._finder.predict(record, _Crop(picture, whole))
        tiles = list(self._pool.map(look, tile_windows(frame.size, self._side)))
        record.objects = merged(View(whole, record.objects or []), tiles)
        if self._masks:
            self._add_masks(self._masks, record.objects, picture)

    def _add_masks(self, masks: BoxMasks, objects: list[Object], picture: Image.Image) -> None:
        groups: defaultdict[Window, list[Object]] = defaultdict(list)
        for found in objects:
            groups[_window_around(found.box, picture.size, self._side)].append(found)

        def add(window: Window) -> None:
            crop = _Crop(picture, window)
            prompts = [
                structs.replace(found, box=as_box(found.box - crop.offset)) for found in groups[window]
            ]
            masks.add_masks(prompts, crop)
            for found, prompt in zip(groups[window], prompts, strict=True):
                found.mask = crop.placed(prompt).mask

        list(self._pool.map(add, groups))


def tile_windows(size: Size, side: int) -> list[Window]:
    """Row by row: as few as cover the picture, evenly spread."""
    across, down = (_spans(length, side) for length in size)
    return [(left, top, right, bottom) for (top, bottom), (left, right) in product(down, across)]


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    if length <= side:
        return [(0, length)]
    steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = (step * (length - side) // steps for step in range(steps + 1))
    return [(start, start + side) for start in starts]


def _window_around(box: Box, size: Size, side: int) -> Window:
    """The tile that holds `box` most centrally. If none holds it, tiles twice the size are tried."""
    (left, right), (top, bottom) = (
        min(_spans(length, side), key=lambda span: abs(sum(span) - sum(box[axis::2])))
        for axis, length in enumerate(size)
    )
    fits = left <= box[0] and top <= box[1] and box[2] <= right and box[3] <= bottom
    return (left, top, right, bottom) if fits or side >= max(size) else _window_around(box, size, 2 * side)


class _Crop(Frame):
    def __init__(self, picture: Image.Image, window: Window) -> None:
        self._picture = picture
        self._window = window
        self.offset = np.tile(window[:2], 2).astype(float)
        self.pixel_count = math.prod(self.size)

    @property
    def size(self) -> Size:
        left, top, right, bottom = self._window
        return right - left, bottom - top

    def pixels(self, size: Size | None = None) -> Pixels:
        part = self._picture if self.size == self._picture.size else self._picture.crop(self._window)
        return np.array(part.resize(size, Image.Resampling.BILINEAR) if size else part)

    def placed(self, found: Object) -> Object:
        """An object of this crop, as one of the whole picture."""
        mask = found.mask
        if mask:
            patch = Patch.decode(mask)
            patch = Patch(patch.inside, patch.left + self._window[0], patch.top + self._window[1])
            mask = patch.encode((self._picture.height, self._picture.width))
        return structs.replace(found, box=as_box(found.box + self.offset), mask=mask)
