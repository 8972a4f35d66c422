"""Scores records on the COCO sample with pycocotools, and races cvtool against transformers there."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.harness import CVTOOL, ROOT, at_least, data, has_bf16, scratch, side_by_side


def images() -> list[Path]:
    return sorted(data("coco-val/images").iterdir())


def truth() -> COCO:
    with redirect_stdout(None):
        return COCO(data("coco-val/instances.json"))


def average_precision(records: Path, kind: str) -> float:
    """In percent, over the images that `records` mentions. `kind` is "bbox" or "segm"."""
    labels = truth()
    id_of = {image["file_name"]: image["id"] for image in labels.imgs.values()}
    results, seen = [], []
    for record in map(json.loads, records.read_text().splitlines()):
        seen.append(id_of[Path(record["path"]).name])
        for found in record["objects"]:
            left, top, right, bottom = found["box"]
            shape = (
                {"segmentation": found["mask"]}
                if kind == "segm"
                else {"bbox": [left, top, right - left, bottom - top]}
            )
            results.append(
                {"image_id": seen[-1], "category_id": found["class_id"], "score": found["score"]} | shape
            )
    with redirect_stdout(None):
        scoring = COCOeval(labels, labels.loadRes(results), kind)
        scoring.params.imgIds = seen
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return 100 * float(scoring.stats[0])


def race(command: str, files: Sequence[Path], threshold: float, target: float) -> None:
    """Without bf16 arithmetic, `target` is halved."""
    masks = command == "instances"
    shared = [*files, "--threshold", threshold]
    peer = [sys.executable, ROOT / "benchmarks/peers/transformers_predict.py", *shared, *["--masks"] * masks]
    commands = {"cvtool": [*CVTOOL, command, *shared], "transformers": peer}
    if has_bf16():
        commands["transformers tuned"] = [*peer, "--tuned"]
    print(f"{command}, {len(files)} images")
    with scratch() as folder:
        costs = side_by_side(commands, stdout_folder=folder)
        for name in commands:
            print(f"  {name}: AP {average_precision(folder / name, 'segm' if masks else 'bbox'):.1f}")
    speedup = costs["transformers"].seconds / costs["cvtool"].seconds
    at_least("times the throughput of transformers", speedup, target if has_bf16() else target / 2)
