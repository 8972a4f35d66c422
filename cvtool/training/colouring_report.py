"""The part of report.html that shows ColorRL's colouring step by step."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cvtool.formats import html
from cvtool.formats.palette import numbered_colour
from cvtool.media.frame import Pixels
from cvtool.predict.colorrl import ColouredInstances
from cvtool.predict.trained import TrainedPredictor
from cvtool.predict.upsampling import nearest_resized
from cvtool.records import Record
from cvtool.regions import objects_in
from cvtool.training.data import frame_of

_SAMPLES, _SIDE = 3, 256


def colouring_sections(predictor: TrainedPredictor, truths: Sequence[Record]) -> list[str]:
    """Of the images with the most objects. There are none for other models."""
    if not isinstance(predictor, ColouredInstances):
        return []
    busiest = sorted(truths, key=lambda truth: -len(truth.findings))[:_SAMPLES]
    explanation = html.paragraph(
        "Step 0 finds the foreground, and each later step may part every colour in two. Objects need to "
        "differ only from those they touch. At the end, pieces whose colours hardly differ are joined."
    )
    return [
        html.section("The colouring, step by step", explanation, *(_row(predictor, each) for each in busiest))
    ]


def _row(predictor: ColouredInstances, truth: Record) -> str:
    frame = frame_of(truth)
    pixels = frame.pixels(predictor.seen_size(frame))
    side = min(_SIDE, predictor.spec.fixed_side or _SIDE)
    objects = objects_in(truth)
    box = objects[len(objects) // 2].box if objects else (0, 0, *frame.size)
    centre = np.add(box[:2], box[2:]) / 2 / frame.size * pixels.shape[1::-1]
    left, top = np.minimum(centre - side // 2, np.subtract(pixels.shape[1::-1], side)).clip(0).astype(int)
    middle = pixels[top : top + side, left : left + side]
    colours, ids = predictor.step_by_step(middle)
    pictures = {
        os.path.basename(truth.path): middle,
        **{f"step {step}": _painted(each) for step, each in enumerate(colours)},
        "objects": _painted(ids),
    }
    zoom = _SIDE // max(ids.shape)
    size = zoom * ids.shape[1], zoom * ids.shape[0]
    figures = (html.picture(caption, nearest_resized(each, size)) for caption, each in pictures.items())
    return f"<div>{''.join(figures)}</div>"


def _painted(numbers: NDArray[np.integer]) -> Pixels:
    palette = np.array([(0, 0, 0), *map(numbered_colour, range(int(numbers.max())))], np.uint8)
    return palette.take(numbers, 0)
