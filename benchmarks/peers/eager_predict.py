"""A run's network in an ordinary eager torch script: fp32, a picture at a time. Prints a line for each."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as coco_mask
from safetensors.torch import load_file
from torch.nn import functional
from torchvision import transforms

from cvtool.model_spec import ModelSpec
from cvtool.models.trainable import Blueprint

run, folder = map(Path, sys.argv[1:])
spec = ModelSpec.read(run)
model = Blueprint(**spec.blueprint).build().eval()
model.load_state_dict(load_file(run / "model.safetensors"))

for path in sorted(path for path in folder.rglob("*") if path.is_file()):
    image = Image.open(path).convert("RGB")
    if spec.task == "classify":
        scaled = transforms.Resize(int(spec.size / spec.crop_share), Image.Resampling.BICUBIC)(image)
        image = transforms.CenterCrop(spec.size)(scaled)
    pixels = torch.from_numpy(np.array(image))[None]
    with torch.inference_mode():
        (logits,) = model(pixels)
        if spec.task == "classify":
            found = logits.softmax(1).tolist()
        else:
            classes = functional.interpolate(logits, pixels.shape[1:3], mode="bilinear")[0].argmax(0).numpy()
            found = [
                coco_mask.encode(np.asfortranarray(classes == each))["counts"].decode()
                for each in np.unique(classes)
            ]
    print(json.dumps({"path": str(path), "found": found}))
