"""A few steps of fine-tuning DETR on blood cells, as transformers' documentation shows it."""

import argparse
import json
import statistics
import time
from pathlib import Path
from xml.etree import ElementTree

import torch
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessor

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--tuned", action="store_true", help="bf16, channels-last and a fused optimiser")
arguments = parser.parse_args()
NAMES, BATCH, STEPS = ["RBC", "WBC", "Platelets"], 4, 5

processor = DetrImageProcessor.from_pretrained(
    "facebook/detr-resnet-50", size={"shortest_edge": 480, "longest_edge": 800}
)
model = DetrForObjectDetection.from_pretrained(
    "facebook/detr-resnet-50", id2label=dict(enumerate(NAMES)), ignore_mismatched_sizes=True
).train()
if arguments.tuned:
    model.to(memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=1e-4, fused=arguments.tuned)


def annotations(file: Path) -> dict:
    objects = []
    for each in ElementTree.parse(file).iter("object"):
        left, top, right, bottom = (
            float(each.findtext(f"bndbox/{e}")) for e in ("xmin", "ymin", "xmax", "ymax")
        )
        box = [left, top, right - left, bottom - top]
        objects.append(
            {"bbox": box, "area": box[2] * box[3], "category_id": NAMES.index(each.findtext("name"))}
        )
    return {"image_id": 0, "annotations": objects}


files, seconds = sorted((arguments.data / "Annotations").glob("*.xml")), []
for step in range(STEPS):
    began, batch = time.perf_counter(), files[step * BATCH : (step + 1) * BATCH]
    images = [Image.open(arguments.data / "JPEGImages" / f"{file.stem}.jpg") for file in batch]
    inputs = processor(images=images, annotations=list(map(annotations, batch)), return_tensors="pt")
    with torch.autocast("cpu", torch.bfloat16, enabled=arguments.tuned):
        loss = model(**inputs).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    optimizer.zero_grad()
    seconds.append(time.perf_counter() - began)
trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
print(
    json.dumps({"examples_per_second": round(BATCH / statistics.median(seconds[2:]), 2), "trained": trained})
)
