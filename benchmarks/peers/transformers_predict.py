"""DETR, and SAM 2.1 on its boxes, as transformers' documentation shows them. Prints cvtool's records."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from pycocotools import mask as coco_mask
from transformers import DetrForObjectDetection, DetrImageProcessor, Sam2Model, Sam2Processor

parser = argparse.ArgumentParser()
parser.add_argument("images", nargs="+")
parser.add_argument("--threshold", type=float, required=True)
parser.add_argument("--masks", action="store_true")
parser.add_argument("--blurred", metavar="FOLDER", help="for copies with the people's masks blurred")
parser.add_argument("--tuned", action="store_true", help="bf16 and channels-last")
arguments = parser.parse_args()
layout = torch.channels_last if arguments.tuned else torch.contiguous_format

processor = DetrImageProcessor.from_pretrained("facebook/detr-resnet-50")
detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").to(memory_format=layout)
if arguments.masks:
    sam_processor = Sam2Processor.from_pretrained("facebook/sam2.1-hiera-tiny")
    sam = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").to(memory_format=layout)

for path in arguments.images:
    image = Image.open(path).convert("RGB")
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=arguments.tuned):
        outputs = detr(**processor(images=image, return_tensors="pt"))
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (found,) = processor.post_process_object_detection(outputs, arguments.threshold, [image.size[::-1]])
        columns = (found[name].tolist() for name in ("labels", "scores", "boxes"))
        objects = [
            dict(zip(("class_id", "score", "box"), row, strict=True)) for row in zip(*columns, strict=True)
        ]
        if arguments.masks and objects:
            inputs = sam_processor(images=image, input_boxes=[found["boxes"].tolist()], return_tensors="pt")
            logits = sam(**inputs, multimask_output=False).pred_masks.float()
            (masks,) = sam_processor.post_process_masks(logits, inputs["original_sizes"])
            for entry, mask in zip(objects, masks[:, 0].numpy(), strict=True):
                encoded = coco_mask.encode(np.asfortranarray(mask))
                entry["mask"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    if arguments.blurred:
        if objects:
            people = Image.fromarray(masks[found["labels"] == 1, 0].any(0).numpy())
            image.paste(image.filter(ImageFilter.GaussianBlur(max(image.size) / 50)), mask=people)
        image.save(f"{arguments.blurred}/{Path(path).name}", quality=92)
    print(json.dumps({"path": path, "objects": objects}))
