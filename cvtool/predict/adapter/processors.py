"""Learns what a checkpoint's image processor does, so that later runs can do the same without it.

Its settings suggest a few preparations. One is used only if it gives the processor's own pixels.
"""

import hashlib
import inspect
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from PIL import Image

from cvtool.atomic import atomic_file
from cvtool.backends.network import Array
from cvtool.errors import CvtoolError
from cvtool.models.adapter import preparation as preparation_module
from cvtool.models.adapter.preparation import BILINEAR, PADDING, Preparation, Size
from cvtool.predict.adapter.pictures import prepared
from cvtool.predict.hub import PROCESSOR_FILE
from cvtool.status import slow_step

if TYPE_CHECKING:
    from cvtool.predict.checkpoint import Checkpoint

# Pillow and torchvision round differently.
_LEVELS, _LEAST_AGREEMENT = 1.5, 0.98


@dataclass(frozen=True)
class Processing:
    preparation: Preparation
    most_objects: int | None
    """How many a detector's post-processing keeps, if not one for each query."""


def processing_of(checkpoint: "Checkpoint") -> Processing:
    settings = checkpoint.processor_settings()
    if not settings:
        raise CvtoolError(f"{checkpoint.name} has no {PROCESSOR_FILE}; save its image processor beside it")
    origin = (
        settings,
        checkpoint.settings("config.json").get("model_type"),
        metadata.version("transformers"),
    )
    code = b"".join(Path(file).read_bytes() for file in (__file__, preparation_module.__file__))
    note = (
        checkpoint.cache / f"processor-{hashlib.sha256(repr(origin).encode() + code).hexdigest()[:16]}.json"
    )
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(note.read_bytes(), type=Processing)
    with slow_step(f"Reading the image processor of {checkpoint.name} (once)"):
        from cvtool.models.adapter.loading import explained, load_processor

        processor = load_processor(checkpoint.folder())
        with explained(f"cvtool cannot follow the {type(processor).__name__} of {checkpoint.name}"):
            processing = Processing(imitation_of(processor), _most_objects(processor))
    with suppress(OSError), atomic_file(note) as file:  # the cache may be read-only
        file.write(msgspec.json.encode(processing))
    return processing


def imitation_of(processor: Any) -> Preparation:
    def process(picture: Image.Image) -> Array:
        """(windows, H, W, 3)."""
        return np.asarray(processor(picture, return_tensors="pt")["pixel_values"]).transpose(0, 2, 3, 1)

    colours = _colours(*(process(Image.new("RGB", (64, 64), each)) for each in ("black", "white", "red")))
    candidates = [replace(each, **colours) for each in _candidates(processor)]
    side, rng = max(each.side for each in candidates), np.random.default_rng(0)
    # A wide one that is shrunk, and a tall one that is enlarged.
    for shape in (side * 5 // 3 + 2, side * 3 + 1), (side * 7 // 8, side * 5 // 8 + 1):
        picture = Image.fromarray(rng.integers(32, 224, (*shape, 3), np.uint8))
        expected = process(picture)
        candidates = [each for each in candidates if _gives(each, picture, expected)]
    if not candidates:
        raise ValueError("it does more than resize, crop, pad and normalise")
    return candidates[0]


def _colours(*flat: Array) -> dict[str, Any]:
    """From what becomes of black, white and red. Processors have too many ways of saying it."""
    black, white, red = (each.reshape(-1, 3).astype(float) for each in flat)
    unpadded = abs(white - black).sum(1).argmax()
    black, white, red = black[unpadded], white[unpadded], red[unpadded]
    is_bgr = bool(red[2] != black[2])
    std = 1 / (white - black)
    mean, std = (tuple(each[:: -1 if is_bgr else 1].round(6).tolist()) for each in (-black * std + 0, std))
    return {"mean": mean, "std": std, "is_bgr": is_bgr}


def _candidates(processor: Any) -> Iterator[Preparation]:
    def setting(name: str) -> Any:
        return getattr(processor, name, None)

    size = processor.size
    if not (setting("do_resize") and size):
        raise ValueError("it does not resize pictures")
    within = (size.get("max_width"), size.get("max_height")) if size.get("max_height") else None
    usual = Preparation(
        size=_size(size) or within,
        fits_inside=bool(within),
        short=size.get("shortest_edge") or 0,
        long=size.get("longest_edge"),
        resample=int(BILINEAR if setting("resample") is None else processor.resample),
        crop=_size(setting("crop_size")) if setting("do_center_crop") else None,
        splits=bool(setting("do_split_image")),
    )
    shapes = [usual]
    if usual.short and setting("do_pad") and not usual.splits:  # EoMT
        shapes.append(replace(usual, pad=(usual.long or usual.short, usual.short)))
    if pad := _size(setting("pad_size")):
        shapes += [replace(usual, pad=pad, hides_padding=True), replace(usual, pad=pad)]
    if usual.short and not usual.long:  # ConvNeXt, PoolFormer and LeViT
        square, larger = (usual.short, usual.short), int(usual.short / (setting("crop_pct") or 0.875))
        shapes += [replace(usual, short=larger, crop=usual.crop or square), replace(usual, size=square)]
    multiples = 1, setting("size_divisor") or 32, -16  # the last is YOLOS's
    for shape, multiple, antialias in itertools.product(shapes, multiples, (True, False)):
        yield replace(shape, multiple=multiple, antialias=antialias)


def _size(size: Any) -> Size | None:
    return (size.get("width"), size.get("height")) if size and size.get("height") else None


def _gives(preparation: Preparation, picture: Image.Image, expected: Array) -> bool:
    resized = preparation.resized(picture.size)
    canvas = preparation.canvas or resized
    if canvas[::-1] != expected.shape[1:3] or (preparation.pad and np.greater(resized, canvas).any()):
        return False
    windows = np.stack(prepared(picture, resized, canvas, preparation))
    mean, std = 255 * np.array(preparation.mean), 255 * np.array(preparation.std)
    levels = (expected[..., ::-1] if preparation.is_bgr else expected) * std + mean
    if windows.shape != levels.shape:
        return False
    is_close = abs(np.where(windows == PADDING, mean, windows) - levels) <= _LEVELS
    return bool(is_close.mean() >= _LEAST_AGREEMENT)


def _most_objects(processor: Any) -> int | None:
    finish = getattr(processor, "post_process_object_detection", None)
    top_k = inspect.signature(finish).parameters.get("top_k") if finish else None
    return top_k.default if top_k else None
