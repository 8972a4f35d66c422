"""One picture per object: where the model looked to find it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cvtool.formats.output import Output
from cvtool.formats.pictures.drawing import draw_record
from cvtool.formats.pictures.pieces import piece_name
from cvtool.media.frame import Frame
from cvtool.media.image_writer import save_picture
from cvtool.media.source import Source
from cvtool.records import Object, Record

# The maps have a few dozen cells a side, so a larger picture would show nothing more.
_LONGEST_SIDE = 1024
_DIMMED, _OPACITY = 0.5, 0.85
_HEAT = np.array([(90, 0, 160), (230, 50, 40), (255, 190, 0), (255, 255, 220)])


def write_attention(
    output: Output, source: Source, record: Record, frame: Frame, maps: NDArray[np.float32]
) -> None:
    """`maps` has one for each of the record's objects, stretched over the whole picture."""
    if not record.objects:
        return
    scale = min(1, _LONGEST_SIDE / max(frame.size))
    width, height = (max(1, round(side * scale)) for side in frame.size)
    dimmed = frame.pixels((width, height)) * np.float32(_DIMMED)
    levels = np.linspace(0, 1, 256)
    colours = np.stack([np.interp(levels, np.linspace(0, 1, len(_HEAT)), each) for each in _HEAT.T], 1)
    opacity = (_OPACITY * (3 * levels).clip(0, 1)).astype(np.float32)[:, None]
    tints = (colours * opacity).astype(np.float32)
    for number, (found, shares) in enumerate(zip(record.objects, maps, strict=True), 1):
        coarse = Image.fromarray((shares / shares.max() * 255).astype(np.uint8))
        heat = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
        pixels = (dimmed * (1 - opacity)[heat] + tints[heat]).astype(np.uint8)
        left, top, right, bottom = (edge * scale for edge in found.box)
        alone = Object(label=found.label, score=found.score, box=(left, top, right, bottom))
        picture = draw_record(Image.fromarray(pixels), Record(path=record.path, objects=[alone]))
        with output.create(output.claim(piece_name(source, record, number, found.label), ".jpg")) as file:
            save_picture(file, ".jpg", picture, icc_profile=frame.colour_profile)
