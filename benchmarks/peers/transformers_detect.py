"""Any detector, as transformers' documentation shows it. Prints cvtool's records."""

import argparse
import json

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("images", nargs="+")
parser.add_argument("--tuned", action="store_true", help="bf16 and channels-last")
arguments = parser.parse_args()

processor = AutoImageProcessor.from_pretrained(arguments.model)
model = AutoModelForObjectDetection.from_pretrained(arguments.model)
if arguments.tuned:
    model.to(memory_format=torch.channels_last)

for path in arguments.images:
    image = Image.open(path).convert("RGB")
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=arguments.tuned):
        outputs = model(**processor(images=image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])
    rows = zip(*(found[name].tolist() for name in ("labels", "scores", "boxes")), strict=True)
    objects = [dict(zip(("class_id", "score", "box"), row, strict=True)) for row in rows]
    print(json.dumps({"path": path, "objects": objects}))
