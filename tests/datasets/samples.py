"""Small data sets, written without cvtool."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from cvtool.formats.datasets.reading import read_dataset


def put(path, content=None, size=(100, 50)):
    """Writes text, JSON, a picture or an array; or, with no content, a blank image."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = Image.new("RGB", size, "teal") if content is None else content
    if isinstance(content, str | dict | list):
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    return path


def coco(annotations, categories=({"id": 7, "name": "cat"},), image_id=1):
    put("set/images/a.jpg")
    images = [{"id": image_id, "file_name": "a.jpg", "width": 100, "height": 50}]
    common = {"image_id": image_id, "category_id": 7, "bbox": [10, 10, 20, 20]}
    annotations = [common | {"id": number} | each for number, each in enumerate(annotations, 1)]
    return put("set/labels.json", {"images": images, "categories": categories, "annotations": annotations})


def boxes(path, **options):
    records = read_dataset(path, **options).records
    return {Path(record.path).name: [(each.label, each.box) for each in record.objects] for record in records}
