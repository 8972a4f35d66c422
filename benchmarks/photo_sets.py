"""Labelled pictures of any size and crowding, made of COCO photos."""

import json
import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from pillow_heif import register_heif_opener
from pycocotools.mask import area, frPyObjects, merge

from benchmarks import coco
from benchmarks.harness import data
from benchmarks.rows import generated

# An enlarged photo is too smooth. With this much grain, 24 megapixels take 8 MB, as from a camera.
_GRAIN = 5
# Phones store HEIC in tiles.
_SETTINGS = {
    ".jpg": {"quality": 92},
    ".heic": {"quality": 45, "tile_size": 512, "enc_params": {"preset": "ultrafast"}},
}


@dataclass(frozen=True)
class PhotoSet:
    """Its labels, boxes and masks, are in three files: `truth`, `results` and `records`."""

    name: str
    count: int
    size: tuple[int, int]
    across: int = 1
    """Each picture is a square grid of photos."""
    suffix: str = ".jpg"
    has_masks: bool = True

    @cached_property
    def folder(self) -> Path:
        return generated(self.name.replace(" ", "-"), self._write)

    @property
    def images(self) -> Path:
        return self.folder / "images"

    @property
    def truth(self) -> Path:
        return self.folder / "truth.json"

    @property
    def results(self) -> Path:
        return self.folder / "results.json"

    @property
    def records(self) -> Path:
        return self.folder / "records.jsonl"

    def first(self, count: int) -> list[Path]:
        return sorted(self.images.iterdir())[:count]

    def _write(self, folder: Path) -> None:
        register_heif_opener()
        labels, chance = coco.truth(), random.Random(0)
        photos = [each for each in labels.imgs.values() if 3 <= len(labels.imgToAnns[each["id"]]) <= 20]
        (folder / "images").mkdir()
        width, height = self.size
        cell = width // self.across, height // self.across
        fitted, images, objects = {}, [], []
        for number in range(1, self.count + 1):
            picture = Image.new("RGB", self.size)
            for place in range(self.across**2):
                photo = chance.choice(photos)
                corner = place % self.across * cell[0], place // self.across * cell[1]
                if photo["id"] not in fitted:
                    fitted[photo["id"]] = _fitted(data("coco-val/images") / photo["file_name"], cell)
                picture.paste(fitted[photo["id"]], corner)
                scale = np.divide(cell, (photo["width"], photo["height"]))
                for each in labels.imgToAnns[photo["id"]]:
                    if not each["iscrowd"]:
                        ids = {"id": len(objects) + 1, "image_id": number, "category_id": each["category_id"]}
                        objects.append(ids | self._moved(each, scale, corner))
            name = f"{number:05}{self.suffix}"
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            picture.save(folder / "images" / name, **_SETTINGS[self.suffix])
        truth = {
            "info": {},
            "images": images,
            "annotations": objects,
            "categories": list(labels.cats.values()),
        }
        (folder / "truth.json").write_text(json.dumps(truth))
        results = [each | {"score": round(chance.uniform(0.01, 1), 5)} for each in objects]
        (folder / "results.json").write_text(json.dumps(results))
        _write_records(folder / "records.jsonl", folder.with_suffix("") / "images", truth, results)

    def _moved(self, label: dict, scale: np.ndarray, corner: tuple[int, int]) -> dict:
        box = (np.reshape(label["bbox"], (2, 2)) * scale + [corner, (0, 0)]).ravel().round(2).tolist()
        if not self.has_masks:
            return {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
        outlines = [np.reshape(each, (-1, 2)) * scale + corner for each in label["segmentation"]]
        mask = merge(frPyObjects([each.ravel().tolist() for each in outlines], *self.size[::-1]))
        encoded = {"size": mask["size"], "counts": mask["counts"].decode()}
        return {"bbox": box, "area": int(area(mask)), "iscrowd": 0, "segmentation": encoded}


def _fitted(file: Path, size: tuple[int, int]) -> Image.Image:
    photo = Image.open(file).convert("RGB")
    if size[0] <= photo.width:
        return photo.resize(size)
    grain = np.random.default_rng(0).standard_normal((*size[::-1], 1), np.float32) * _GRAIN
    return Image.fromarray((np.asarray(photo.resize(size)) + grain).clip(0, 255).astype(np.uint8))


def _write_records(file: Path, folder: Path, truth: dict, results: list[dict]) -> None:
    names = {each["id"]: each["name"] for each in truth["categories"]}
    records = {
        each["id"]: {
            "path": str(folder / each["file_name"]),
            "width": each["width"],
            "height": each["height"],
        }
        for each in truth["images"]
    }
    for each in results:
        left, top, width, height = each["bbox"]
        found = {"label": names[each["category_id"]], "class_id": each["category_id"], "score": each["score"]}
        found["box"] = [left, top, round(left + width, 2), round(top + height, 2)]
        if "segmentation" in each:
            found["mask"] = each["segmentation"]
        records[each["image_id"]].setdefault("objects", []).append(found)
    file.write_text("".join(json.dumps(record) + "\n" for record in records.values()))


PHOTO = PhotoSet("1 photo", 1, (640, 480))
JPEGS = PhotoSet("8 JPEGs of 24 MP", 8, (6000, 4000))
HEICS = PhotoSet("4 HEICs of 24 MP", 4, (6000, 4000), suffix=".heic")
THUMBNAILS = PhotoSet("10,000 thumbnails", 10_000, (128, 96), has_masks=False)
CROWDS = PhotoSet("12 crowds", 12, (1920, 1080), across=6)
