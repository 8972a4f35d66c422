"""`eval` against pycocotools and `convert` against supervision, on generated boxes.

Arguments choose among the parts: loading, eval, convert, growth.
"""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from benchmarks.harness import CVTOOL, ROOT, at_least, at_most, data, measure, peer_environment, side_by_side

PEERS = ROOT / "benchmarks" / "peers"
IMAGES, BOXES, CLASSES = 5000, 100, 80


def generate(folder: Path, count: int) -> None:
    """`count` images, each with 100 true boxes and 100 predictions that are near them."""
    random, jpeg = np.random.default_rng(0), io.BytesIO()
    Image.new("RGB", (640, 480), "teal").save(jpeg, "JPEG")
    (folder / "images").mkdir(parents=True)
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(1, count + 1)]
    truths, results = [], []
    for image in images:
        (folder / "images" / image["file_name"]).write_bytes(jpeg.getvalue())
        boxes = random.uniform([0, 0, 20, 20], [500, 340, 130, 130], (BOXES, 4)).round(2)
        guesses = np.abs(boxes + random.normal(0, 4, boxes.shape)).round(2)
        labels, scores = (
            random.integers(1, CLASSES + 1, BOXES).tolist(),
            random.random(BOXES).round(5).tolist(),
        )
        true, found = [], []
        for box, guess, label, score in zip(boxes.tolist(), guesses.tolist(), labels, scores, strict=True):
            shared, number = (
                {"image_id": image["id"], "category_id": label},
                len(truths) * BOXES + len(true) + 1,
            )
            true.append(shared | {"id": number, "bbox": box, "area": round(box[2] * box[3]), "iscrowd": 0})
            found.append(shared | {"bbox": guess, "score": score})
        truths.append(msgspec.json.encode(true)[1:-1])
        results.append(msgspec.json.encode(found)[1:-1])
    categories = [{"id": n, "name": f"class {n}"} for n in range(1, CLASSES + 1)]
    annotations = msgspec.Raw(b"[%b]" % b",".join(truths))
    document = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    (folder / "truth.json").write_bytes(msgspec.json.encode(document))
    (folder / "results.json").write_bytes(b"[%b]" % b",".join(results))


def commands(folder: Path) -> dict[str, list[object]]:
    return {
        "eval": [*CVTOOL, "eval", folder / "results.json", folder / "truth.json"],
        "convert": [*CVTOOL, "convert", folder / "truth.json", "--to", "yolo", "-o", folder / "out"],
    }


def main(scratch: Path, parts: list[str]) -> None:
    supervision = [
        peer_environment("supervision", "supervision") / "python",
        PEERS / "supervision_convert.py",
    ]
    small = scratch / "small"
    generate(small, IMAGES)

    def clear() -> None:
        shutil.rmtree(small / "out", ignore_errors=True)

    if "loading" in parts:
        for name in ("coco", "yolo", "voc"):
            measure([*CVTOOL, "convert", data("coco-val"), "--to", name, "-o", scratch / name])
        subprocess.run([*supervision, scratch], check=True)
    if "eval" in parts:
        peer = [sys.executable, PEERS / "pycocotools_eval.py", small / "truth.json", small / "results.json"]
        ours, theirs = measure(commands(small)["eval"], scratch / "ours"), measure(peer, scratch / "theirs")
        print(f"  cvtool eval: {ours}\n  pycocotools: {theirs}")
        at_least("eval, times pycocotools' speed", theirs.seconds / ours.seconds, 3)
        reference = float((scratch / "theirs").read_text().split()[-1])
        at_most(
            "difference in AP", abs(json.loads((scratch / "ours").read_text())["box_ap"] - reference), 1e-4
        )
    if "convert" in parts:
        peer = [*supervision, small / "images", small / "truth.json", small / "out"]
        costs = side_by_side({"cvtool convert": commands(small)["convert"], "supervision": peer}, clear)
        at_least(
            "convert, times supervision's speed",
            costs["supervision"].seconds / costs["cvtool convert"].seconds,
            2,
        )
    if "growth" in parts:
        generate(scratch / "large", 10 * IMAGES)
        clear()
        for name, command in commands(small).items():
            once, tenfold = measure(command), measure(commands(scratch / "large")[name])
            print(f"  {name}: {once}; with ten times the images, {tenfold}")
            at_most(f"{name}, growth in time", tenfold.seconds / once.seconds, 10)
            at_most(f"{name}, growth in memory", tenfold.megabytes / once.megabytes, 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:] or ["loading", "eval", "convert", "growth"])
