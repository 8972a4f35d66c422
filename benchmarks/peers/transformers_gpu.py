"""DETR on a folder of JPEG files with transformers, to one JSON line for each."""

import argparse
import json
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import DetrForObjectDetection, DetrImageProcessor, pipeline

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("folder", type=Path)
parser.add_argument("--device", required=True)
parser.add_argument("--threshold", type=float, required=True)
parser.add_argument("--batch-size", type=int, help="batched, in fp16; otherwise the pipeline, as documented")
parser.add_argument("--workers", type=int, default=0, help="processes that decode and resize")
arguments = parser.parse_args()
paths = sorted(map(str, arguments.folder.iterdir()))


def prepared(batch):
    images = [Image.open(path).convert("RGB") for path in batch]
    inputs = processor(images=images, return_tensors="pt")
    return (
        batch,
        [image.size[::-1] for image in images],
        inputs["pixel_values"].half(),
        inputs["pixel_mask"].bool(),
    )


if arguments.batch_size:
    processor = DetrImageProcessor.from_pretrained(arguments.model)
    model = DetrForObjectDetection.from_pretrained(arguments.model, dtype=torch.float16).to(arguments.device)
    batches = DataLoader(paths, arguments.batch_size, num_workers=arguments.workers, collate_fn=prepared)
    for batch, sizes, pixels, mask in batches:
        with torch.inference_mode():
            outputs = model(pixels.to(arguments.device), mask.to(arguments.device))
        found = processor.post_process_object_detection(outputs, arguments.threshold, sizes)
        for path, columns in zip(batch, found, strict=True):
            print(json.dumps({"path": path} | {name: column.tolist() for name, column in columns.items()}))
else:
    detector = pipeline("object-detection", arguments.model, device=arguments.device)
    for path in paths:
        print(json.dumps({"path": path, "objects": detector(path, threshold=arguments.threshold)}))
