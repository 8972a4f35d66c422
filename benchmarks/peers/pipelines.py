"""Usage: detect|classify|embed IMAGE... The default model of that command, in a transformers pipeline."""

import sys

from pillow_heif import register_heif_opener
from transformers import pipeline

register_heif_opener()
task, model, options = {
    "detect": ("object-detection", "facebook/detr-resnet-50", {"threshold": 0.9}),
    "classify": ("image-classification", "timm/efficientnet_b0.ra_in1k", {"batch_size": 8}),
    "embed": ("image-feature-extraction", "facebook/dinov2-small", {"batch_size": 8, "pool": True}),
}[sys.argv[1]]
for result in pipeline(task, model=model)(sys.argv[2:], **options):
    print(result)
