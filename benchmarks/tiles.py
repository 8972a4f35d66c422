"""`--tile` on mosaics of COCO photos, and on very large pictures."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.following import read
from benchmarks.harness import CVTOOL, at_least, at_most, measure, run_parts, scratch
from benchmarks.mosaics import write_mosaics
from cvtool.predict.overlaps import boxes_of, ious


def duplicates(records: Path) -> int:
    """Boxes that overlap a better one of their class with an IoU above 0.5."""
    count = 0
    for record in read(records):
        boxes, labels = boxes_of(record.objects), np.array([found.label for found in record.objects])
        count += int(
            np.tril((ious(boxes[:, None], boxes) > 0.5) & (labels[:, None] == labels), -1).any(1).sum()
        )
    return count


def mosaics() -> None:
    with scratch() as folder:
        truth, scores, repeats = write_mosaics(folder, 12), [], []
        for options in ([], ["--tile", 800]):
            records = folder / "records.jsonl"
            cost = measure([*CVTOOL, "detect", folder / "images", "--threshold", 0.5, *options], records)
            measure([*CVTOOL, "eval", records, truth], folder / "scores")
            scores.append(100 * json.loads((folder / "scores").read_text())["box_ap"])
            repeats.append(duplicates(records))
            print(f"  {options or 'whole'}: {cost}, AP {scores[-1]:.1f}, {repeats[-1]} duplicates")
    at_least("times the AP without tiles", scores[1] / scores[0], 1.5)
    at_most("duplicates", repeats[1], repeats[0])


def growth() -> None:
    """One mosaic, repeated. A small --size keeps the runs short."""
    with scratch() as folder:
        write_mosaics(folder, 1)
        mosaic, costs = np.array(Image.open(folder / "images/01.jpg")), []
        for across in (2, 4):
            Image.fromarray(np.tile(mosaic, (across, across, 1))).save(folder / "large.jpg")
            costs.append(measure([*CVTOOL, "detect", folder / "large.jpg", "--tile", 800, "--size", 320]))
            print(f"  {(across * len(mosaic)) ** 2 / 1e6:.0f} megapixels: {costs[-1]}")
    at_most("times as long for four times the pixels", costs[1].seconds / costs[0].seconds, 4.5)


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "detr-resnet-50"])
    run_parts(mosaics, growth)
