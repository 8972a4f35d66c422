"""Large pictures with known objects: 16 COCO photos each, at random offsets."""

import json
import random
from pathlib import Path

from PIL import Image

from benchmarks import coco
from benchmarks.harness import data

CELL, ACROSS = 700, 4


def write_mosaics(folder: Path, count: int, seed: int = 0) -> Path:
    """Writes them to `folder`/images, and returns the COCO file of their boxes."""
    labels, chance = coco.truth(), random.Random(seed)
    photos = chance.sample(sorted(labels.imgs), count * ACROSS**2)
    (folder / "images").mkdir(parents=True)
    side, images, objects = CELL * ACROSS, [], []
    for number in range(1, count + 1):
        mosaic = Image.new("RGB", (side, side), "grey")
        for cell in range(ACROSS**2):
            photo = labels.imgs[photos.pop()]
            left = cell % ACROSS * CELL + chance.randrange(CELL - photo["width"])
            top = cell // ACROSS * CELL + chance.randrange(CELL - photo["height"])
            mosaic.paste(Image.open(data("coco-val/images") / photo["file_name"]), (left, top))
            for each in labels.imgToAnns[photo["id"]]:
                x, y, width, height = each["bbox"]
                kept = {name: each[name] for name in ("id", "category_id", "area", "iscrowd")}
                objects.append(kept | {"image_id": number, "bbox": [x + left, y + top, width, height]})
        images.append({"id": number, "file_name": f"{number:02}.jpg", "width": side, "height": side})
        mosaic.save(folder / "images" / images[-1]["file_name"], quality=95)
    content = {"images": images, "annotations": objects, "categories": labels.dataset["categories"]}
    (folder / "truth.json").write_text(json.dumps(content))
    return folder / "truth.json"
