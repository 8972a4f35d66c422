"""`cvtool instances` against the same two models in transformers, and what `redact` covers."""

import json

import numpy as np
from PIL import Image

from benchmarks import coco
from benchmarks.harness import CVTOOL, at_least, at_most, data, measure, run_parts, scratch


def accuracy() -> None:
    with scratch() as folder:
        cost = measure(
            [*CVTOOL, "instances", data("coco-val/images"), "--threshold", 0.5], folder / "records"
        )
        at_least(f"mask AP ({cost})", coco.average_precision(folder / "records", "segm"), 37)


def throughput() -> None:
    """Every twelfth image, since transformers takes a quarter of an hour for all."""
    coco.race("instances", coco.images()[::12], threshold=0.5, target=6)


def redaction() -> None:
    """`fill` hides the same pixels as the default blur; on PNG copies they can be counted exactly."""
    labels = coco.truth()
    covered = people = spilled = others = 0
    with scratch() as folder:
        (folder / "in").mkdir()
        for path in coco.images():
            never_black = np.asarray(Image.open(path).convert("RGB")).clip(1)
            Image.fromarray(never_black).save(folder / "in" / f"{path.name}.png", compress_level=1)
        measure([*CVTOOL, "redact", folder / "in", "-o", folder / "out", "--style", "fill"])
        for image in labels.imgs.values():
            hidden = ~np.asarray(Image.open(folder / "out" / f"{image['file_name']}.png")).any(2)
            person = np.zeros_like(hidden)
            for annotation in labels.loadAnns(labels.getAnnIds(image["id"], labels.getCatIds(["person"]))):
                person |= labels.annToMask(annotation) > 0
            covered, people = covered + hidden[person].sum(), people + person.sum()
            spilled, others = spilled + hidden[~person].sum(), others + (~person).sum()
    at_least("percent of person pixels hidden, crowds included", 100 * covered / people, 97)
    print(f"  percent of other pixels hidden: {100 * spilled / others:.1f}")


def large_photo() -> None:
    """50 megapixels and 100 boxes, from small to the whole picture."""
    width, height = 8660, 5774
    corners = np.sort(np.random.default_rng(0).random((99, 2, 2)), axis=1) * [width, height]
    boxes = [[0, 0, width, height], *corners.reshape(-1, 4).tolist()]
    with scratch() as folder:
        Image.open(coco.images()[0]).resize((width, height)).save(folder / "large.jpg")
        record = {"path": str(folder / "large.jpg"), "objects": [{"label": "x", "box": box} for box in boxes]}
        (folder / "boxes.jsonl").write_text(json.dumps(record))
        for format in ("jsonl", "masks", "overlay"):
            cost = measure(
                [
                    *CVTOOL,
                    "instances",
                    "--boxes",
                    folder / "boxes.jsonl",
                    "--to",
                    format,
                    "-o",
                    folder / format,
                ]
            )
            at_most(f"megabytes for {format}, in {cost.seconds:.1f} s", cost.megabytes, 3000)


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "detr-resnet-50", "sam2.1-hiera-tiny"])
    run_parts(accuracy, throughput, *map(coco.with_avx2_only, (accuracy, throughput)), redaction, large_photo)
