"""Small generated data sets whose labels are known exactly."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

RED, BLUE = (210, 50, 40), (40, 70, 210)


def noisy(rng, pixels):
    return Image.fromarray((pixels + rng.normal(0, 8, pixels.shape)).clip(0, 255).astype(np.uint8))


def save(picture, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def stripes_and_spots(folder, count=12):
    """A folder per class, with no split."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:64, :80]
    for number in range(count):
        period = rng.uniform(1.5, 3)
        across, down = np.sin(columns / period + number), np.sin(rows / period)
        for label, pattern in (("stripes", across > 0), ("spots", across + down > 1)):
            save(
                noisy(rng, np.where(pattern[..., None], rng.integers(150, 255, 3), 30)),
                f"{folder}/{label}/{number}.png",
            )
    return folder


def shapes(rng, height=64, width=80):
    """Red and blue squares on grey, and their classes: 0 ground, 1 red, 2 blue."""
    classes = np.zeros((height, width), np.uint8)
    for number in range(2 * height * width // (64 * 80)):
        top, left = rng.integers(0, [height - 24, width - 24])
        classes[top : top + 24, left : left + 24] = 1 + number % 2
    return noisy(rng, np.array([(120, 120, 120), RED, BLUE])[classes]), classes


def class_masks(folder):
    rng = np.random.default_rng(0)
    for part, count in (("train", 16), ("val", 4)):
        for number in range(count):
            picture, classes = shapes(rng)
            classes[:3] = 255  # void
            save(picture, f"{folder}/{part}/images/{number}.png")
            save(Image.fromarray(classes), f"{folder}/{part}/masks/{number}.png")
    Path(folder, "classes.txt").write_text("ground\nred\nblue\n")
    return folder


def discs(rng, rows=1, columns=1):
    """In each 64-pixel cell, two shaded discs that touch; and their ids."""
    y, x = np.mgrid[: 64 * rows, : 64 * columns]
    ids, nearest = np.zeros(y.shape, np.uint16), np.full(y.shape, 13.0)
    for cell in range(rows * columns):
        middle = 64 * np.array(divmod(cell, columns)) + rng.uniform(26, 38, 2)
        angle = rng.uniform(0, np.pi)
        for side in (0, 1):
            centre = middle + (2 * side - 1) * 11 * np.array([np.sin(angle), np.cos(angle)])
            distance = np.hypot(y - centre[0], x - centre[1])
            ids[distance < nearest] = 1 + 2 * cell + side
            nearest = np.minimum(nearest, distance)
    return noisy(rng, np.where(ids > 0, 250 - 10 * nearest, 20)), ids


def id_masks(folder):
    rng = np.random.default_rng(0)
    for part, count in (("train", 24), ("val", 6)):
        for number in range(count):
            picture, ids = discs(rng)
            save(picture, f"{folder}/{part}/images/{number}.png")
            save(Image.fromarray(ids), f"{folder}/{part}/instances/{number}.png")
    return folder


def outlines(folder):
    """YOLO polygons of two classes, and two images with none."""
    rng = np.random.default_rng(0)
    for number in range(6):
        save(shapes(rng)[0], f"{folder}/images/{number}.png")
    Path(folder, "labels").mkdir()
    for number in range(4):
        Path(folder, f"labels/{number}.txt").write_text("0 .1 .1 .5 .1 .5 .6\n1 .6 .6 .9 .6 .9 .9 .6 .9\n")
    Path(folder, "classes.txt").write_text("wedge\nblock\n")


def write_coco(folder, parts, classes):
    """`parts` maps train and val to (picture, [(class name, left, top, right, bottom)]) pairs.

    Each box is also its object's outline.
    """
    for part, scenes in parts.items():
        images, annotations = [], []
        for number, (picture, boxes) in enumerate(scenes):
            save(picture, f"{folder}/{part}/{number}.png")
            images.append(
                {"id": number, "file_name": f"{number}.png", "width": picture.width, "height": picture.height}
            )
            for name, left, top, right, bottom in boxes:
                annotation = {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": classes.index(name) + 1,
                }
                annotation["bbox"] = [left, top, right - left, bottom - top]
                annotation["segmentation"] = [[left, top, right, top, right, bottom, left, bottom]]
                annotations.append(annotation)
        categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        Path(folder, part, "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def two_blocks(rng):
    """A red and a blue block that do not overlap, on grey."""
    pixels, boxes = np.full((64, 96, 3), 120), []
    for name, colour, half in zip(("red", "blue"), (RED, BLUE), rng.permutation(2).tolist(), strict=True):
        width, height = rng.integers(20, 36, 2).tolist()
        left, top = 48 * half + int(rng.integers(48 - width)), int(rng.integers(64 - height))
        pixels[top : top + height, left : left + width] = colour
        boxes.append((name, left, top, left + width, top + height))
    return noisy(rng, pixels), boxes


def blocks(folder, count=24):
    rng = np.random.default_rng(0)
    parts = {part: [two_blocks(rng) for _ in range(size)] for part, size in (("train", count), ("val", 6))}
    return write_coco(folder, parts, ["red", "blue"])


def panoptic_set(folder):
    """Two blocks on a floor."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for number in range(4):
        picture, boxes = two_blocks(rng)
        ids = np.zeros((64, 96, 3), np.uint8) + np.uint8([3, 0, 0])
        for value, (_, left, top, right, bottom) in enumerate(boxes, 1):
            ids[top:bottom, left:right, 0] = value
        save(picture, f"{folder}/images/{number}.png")
        save(Image.fromarray(ids), f"{folder}/panoptic/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 64})
        segments = [{"id": value, "category_id": value} for value in (1, 2, 3)]
        annotations.append({"image_id": number, "file_name": f"{number}.png", "segments_info": segments})
    names = enumerate(["red", "blue", "floor"], 1)
    categories = [{"id": value, "name": name, "isthing": int(value < 3)} for value, name in names]
    content = {"images": images, "annotations": annotations, "categories": categories}
    Path(folder, "panoptic.json").write_text(json.dumps(content))
    return folder
