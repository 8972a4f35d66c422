"""Scores records on the COCO sample with pycocotools, and races cvtool against transformers there."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.harness import CVTOOL, ROOT, at_least, data, has_bf16, measure, scratch, side_by_side

AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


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
    """`target` is halved without bf16 arithmetic. Start-up would flatter cvtool on so few files, so each
    tool's time for the first file alone is taken off."""
    masks, is_modern = command == "instances", has_bf16() and not AVX2_ONLY.items() <= os.environ.items()
    peer = [sys.executable, ROOT / "benchmarks/peers/transformers_predict.py", *["--masks"] * masks]
    tools = {"cvtool": [*CVTOOL, command], "transformers": peer}
    if is_modern:
        tools["transformers tuned"] = [*peer, "--tuned"]
    print(f"{command}, {len(files)} images")
    measure([*CVTOOL, command, files[0]])  # compiles for this processor
    commands = {name: [*tool, "--threshold", threshold, *files] for name, tool in tools.items()}
    commands |= {f"{name}, one": [*tool, "--threshold", threshold, files[0]] for name, tool in tools.items()}
    with scratch() as folder:
        costs = side_by_side(commands, stdout_folder=folder)
        each = {
            name: (costs[name].seconds - costs[f"{name}, one"].seconds) / (len(files) - 1) for name in tools
        }
        for name in tools:
            score = average_precision(folder / name, "segm" if masks else "bbox")
            print(f"  {name}: {1000 * each[name]:.0f} ms for each further image, AP {score:.1f}")
    speedup = each["transformers"] / each["cvtool"]
    at_least("times the throughput of transformers", speedup, target if is_modern else target / 2)


def with_avx2_only(part: Callable[[], None]) -> Callable[[], None]:
    """`part`, with every library that it starts held to the instructions of an older processor."""
    limited = patch.dict(os.environ, AVX2_ONLY)(part)
    limited.__name__ = f"{part.__name__}_avx2"
    return limited
