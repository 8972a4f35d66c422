"""Training DETR, its panoptic head and YOLOv3 with their defaults on real data."""

import json
import sys
from pathlib import Path

from benchmarks.finetune import PEERS, RUNS, last_line, scores_of, train
from benchmarks.harness import CVTOOL, at_least, data, measure, run_parts, scratch


def on_test_cells(run: Path) -> dict:
    names = (data("bccd") / "ImageSets/Main/test.txt").read_text().split()
    images = [data("bccd") / f"JPEGImages/{name}.jpg" for name in names]
    return scores_of(["detect", "-m", run, "--threshold", 0, *images], [data("bccd"), "--subset", "test"])


def detr() -> None:
    train("detr", "detect", "bccd", 600, "box_ap50", 0.85, scoring=on_test_cells)


def yolo() -> None:
    options = ("-m", "yolov3", "--encoder", "resnet18.a1_in1k")
    train("yolo", "detect", "bccd", 200, "box_ap50", 0.85, *options, scoring=on_test_cells)


def first_scenes(folder: Path, count: int) -> Path:
    """A panoptic set of the first images of coco-train."""
    source = data("coco-train")
    labels = json.loads((source / "panoptic.json").read_bytes())
    labels["images"] = sorted(labels["images"], key=lambda image: image["id"])[:count]
    kept = {image["id"] for image in labels["images"]}
    labels["annotations"] = [each for each in labels["annotations"] if each["image_id"] in kept]
    for name, entries in (("images", labels["images"]), ("panoptic", labels["annotations"])):
        (folder / name).mkdir(parents=True)
        for entry in entries:
            (folder / name / entry["file_name"]).symlink_to(source / name / entry["file_name"])
    (folder / "panoptic.json").write_text(json.dumps(labels))
    return folder


def panoptic() -> None:
    """Scored on the images that it trained on: this shows that it learns, not how well."""
    with scratch() as out:
        scenes = first_scenes(out, 16)

        def scoring(run: Path) -> dict:
            return scores_of(["segment", "--panoptic", "-m", run, scenes / "images"], [scenes])

        train("panoptic", "panoptic", scenes, 300, "pq", 0.4, "--val", scenes, scoring=scoring)


def instances() -> None:
    """The default split trains on 80 of the 100 images."""

    def scoring(run: Path) -> dict:
        predicting = ["instances", "-m", run, "--threshold", 0.3, data("coco-val") / "images"]
        return scores_of(predicting, [data("coco-val") / "instances.json"])

    train("masks", "instances", "coco-train", 360, "mask_ap", 0.15, "-m", "detr-resnet-50", scoring=scoring)


def throughput() -> None:
    """Images per second within steps, at 480×640 and batch 4. Ours is from the run that `detr` has made, and
    again with as much of the backbone trained as transformers trains."""
    with scratch() as out:
        cells = data("bccd")
        rates = {"cvtool": last_line(RUNS / "detr" / "history.jsonl")["examples_per_second"]}
        options = ("--freeze", 2, "--size", 480, "--max-time", 40, "-o", out / "run")
        measure([*CVTOOL, "finetune", "detect", cells, *options])
        rates["cvtool --freeze 2"] = last_line(out / "run/history.jsonl")["examples_per_second"]
        for name, flags in (("as documented", []), ("bf16, channels-last", ["--tuned"])):
            measure([sys.executable, PEERS / "transformers_train.py", cells, *flags], out / "log")
            rates[name] = last_line(out / "log")["examples_per_second"]
    print(rates)
    for name in ("cvtool", "cvtool --freeze 2"):
        at_least(f"{name}: times the throughput of transformers", rates[name] / rates["as documented"], 2)


if __name__ == "__main__":
    run_parts(detr, yolo, panoptic, instances, throughput)
