"""`cvtool detect` against transformers."""

import random
import sys

import av
import numpy as np
from PIL import Image

from benchmarks import coco
from benchmarks.harness import CVTOOL, at_least, at_most, data, measure, run_parts, scratch, side_by_side

PIPELINE = """
import sys
from transformers import pipeline
print(pipeline("object-detection", model="facebook/detr-resnet-50")(sys.argv[1], threshold=0.9))
"""


def accuracy() -> None:
    with scratch() as folder:
        cost = measure([*CVTOOL, "detect", data("coco-val/images"), "--threshold", 0], folder / "records")
        at_least(f"box AP ({cost})", coco.average_precision(folder / "records", "bbox"), 42.5)


def throughput() -> None:
    coco.race("detect", coco.images()[::4], threshold=0, target=8)


def one_photo() -> None:
    photo = coco.images()[0]
    costs = side_by_side(
        {"cvtool": [*CVTOOL, "detect", photo], "pipeline": [sys.executable, "-c", PIPELINE, photo]}
    )
    at_least("times faster than the pipeline", costs["pipeline"].seconds / costs["cvtool"].seconds, 5)
    at_most("megabytes", costs["cvtool"].megabytes, 700)


def memory() -> None:
    """Photos are trimmed so that nearly each has its own size. A small --size keeps the runs short."""
    detect, sizes = [*CVTOOL, "detect", "--size", 320], random.Random(0)
    with scratch() as folder:
        photos = [Image.open(path).convert("RGB") for path in coco.images()[:200]]
        files = [folder / f"{number}.jpg" for number in range(2000)]
        for number, file in enumerate(files):
            photo = photos[number % 200]
            photo.crop((sizes.randrange(40), sizes.randrange(40), *photo.size)).save(file)
        few, many = (measure([*detect, *files[:count]]).megabytes for count in (200, 2000))
        at_most(f"memory for 2,000 images over that for 200 ({many:.0f} and {few:.0f} MB)", many / few, 1.1)

        for frames in (500, 10_000):
            with av.open(folder / f"{frames}.mp4", "w") as video:
                stream = video.add_stream("libx264", 25, {"preset": "ultrafast"}, width=640, height=480)
                for number in range(frames):
                    picture = np.roll(photos[0], number, axis=1)
                    video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
                video.mux(stream.encode(None))
        short, long = (
            measure([*detect, folder / f"{n}.mp4", "--every", 10]).megabytes for n in (500, 10_000)
        )
        at_most(
            f"memory for 10,000 frames over that for 500 ({long:.0f} and {short:.0f} MB)", long / short, 1.1
        )


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "detr-resnet-50"])
    run_parts(accuracy, throughput, *map(coco.with_avx2_only, (accuracy, throughput)), one_photo, memory)
