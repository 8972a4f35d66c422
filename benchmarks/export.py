"""Published models in ONNX Runtime against the commands in fp32, on photos of different sizes."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.mask import decode

from benchmarks.harness import CVTOOL, at_least, at_most, data, measure, run_parts, scratch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Pair = tuple[dict[str, Any], dict[str, Any]]


def pairs(model: str, command: str, count: int, *options: str) -> Iterator[Pair]:
    """For each photo: the file's outputs, and the record of `command`, whose default `model` is."""
    import onnxruntime

    by_size = {Image.open(path).size: path for path in sorted(data("coco-val/images").iterdir())}
    photos = list(by_size.values())[:count]
    with scratch() as folder:
        file, records = folder / "model.onnx", folder / "records"
        measure([*CVTOOL, "models", "export", model, "-o", file, *options])
        print(f"{model}: {file.stat().st_size / 1e6:.0f} MB, {len(photos)} photos")
        measure([*CVTOOL, command, *photos, "--precision", "fp32", "--threads", 1], records)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(file, settings)
        for record in map(json.loads, records.read_bytes().splitlines()):
            values = session.run(None, {"image": np.asarray(Image.open(record["path"]).convert("RGB"))})
            yield (
                {each.name: value for each, value in zip(session.get_outputs(), values, strict=True)},
                record,
            )


def compare_objects(found: list[Pair]) -> None:
    objects = [each for _, record in found for each in record["objects"]]
    ours = {
        name: np.concatenate([each[name] for each, _ in found]) for name in ("boxes", "scores", "class_ids")
    }
    assert ours["class_ids"].tolist() == [each["class_id"] for each in objects]
    print(f"  the same {len(objects)} objects")
    at_most("largest error of a box, pixels", np.abs(ours["boxes"] - [o["box"] for o in objects]).max(), 0.05)
    at_most("largest error of a score", np.abs(ours["scores"] - [o["score"] for o in objects]).max(), 0.001)


def detr() -> None:
    compare_objects(list(pairs("detr-resnet-50", "detect", 8)))


def least_iou(found: list[Pair]) -> float:
    masks = [
        (ours, decode(theirs["mask"]) > 0)
        for outputs, record in found
        for ours, theirs in zip(outputs["masks"], record["objects"], strict=True)
    ]
    return float(min((a & b).sum() / (a | b).sum() for a, b in masks))


def instances() -> None:
    found = list(pairs("detr-resnet-50", "instances", 3, "--task", "instances"))
    compare_objects(found)
    at_least("least IoU of a mask", least_iou(found), 0.99)


def efficientnet() -> None:
    errors = [
        abs(outputs["probabilities"][label["class_id"]] - label["score"])
        for outputs, record in pairs("efficientnet_b0", "classify", 20)
        for label in record["labels"]
    ]
    at_most("largest error of a probability", max(errors), 0.001)


def dinov2() -> None:
    vectors = [
        (ours["embedding"], record["embedding"]) for ours, record in pairs("dinov2-small", "embed", 20)
    ]
    distances = [1 - np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in vectors]
    at_most("largest cosine distance", max(distances), 1e-4)


if __name__ == "__main__":
    run_parts(detr, instances, efficientnet, dinov2)
