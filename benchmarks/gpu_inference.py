"""`detect` against transformers, and the two inference kernels against torch, on generated data."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from torch.nn import functional

from benchmarks.gpu_timing import DEVICE, TOY, compare
from benchmarks.harness import CVTOOL, ROOT, at_least, measure, run_parts, scratch
from cvtool.cores import available_cores
from cvtool.models.kernels.resize import Encoding, resize_onto
from cvtool.models.kernels.upsample import upsample_and_decide

PHOTOS = 3 if TOY else 2000
USUAL_SIZES = [(640, 480), (640, 427), (480, 640), (427, 640), (500, 375), (640, 360)]
PEER = [sys.executable, ROOT / "benchmarks/peers/transformers_gpu.py"]
# Each way to run the peer, and how many times faster cvtool must be.
PEERS = {
    "the pipeline": ([], 5),
    "batches in fp16": (["--batch-size", 16], 2),
    "batches in fp16, with a data loader": (["--batch-size", 8, "--workers", min(8, available_cores())], 2),
}


def kernels() -> None:
    """Against `interpolate`. The kernels' own torch versions are slower, for they must round alike."""

    def scaled(*lengths: int) -> tuple[int, ...]:
        return tuple(length // (32 if TOY else 1) for length in lengths)

    size, canvas = scaled(1066, 800), scaled(1120, 800)
    encoding = Encoding((124, 116, 104), (0.017, 0.018, 0.017), torch.float16)
    mean, scale = torch.tensor([encoding.mean, encoding.scale], device=DEVICE)[..., None, None]

    def resize(pixels: torch.Tensor) -> torch.Tensor:
        picture = pixels.permute(2, 0, 1)[None].float()
        picture = functional.interpolate(picture, size[::-1], mode="bilinear", antialias=True)
        return functional.pad(((picture - mean) * scale).half(), (0, canvas[0] - size[0]))

    def upsample(planes: torch.Tensor, size: tuple[int, ...], level: float | None) -> torch.Tensor:
        stretched = functional.interpolate(planes[None], size[::-1], mode="bilinear")[0]
        return stretched.argmax(0).byte() if level is None else stretched[0] > level

    for source in (scaled(640, 480), scaled(2000, 1500)):
        pixels = torch.randint(256, (*source[::-1], 3), dtype=torch.uint8, device=DEVICE)
        both = partial(resize_onto, pixels, size, canvas, encoding), partial(resize, pixels)
        compare(f"resize, normalise and pad from {source[0]}×{source[1]}", *both, 2)
    for name, count, cells, full, level in (
        ("argmax of 19 classes", 19, scaled(512, 256), scaled(2048, 1024), None),
        ("threshold", 1, scaled(256, 256), scaled(4000, 3000), 0),
    ):
        planes = torch.randn(count, *cells[::-1], device=DEVICE)
        ours = partial(upsample_and_decide, planes, (0, 0, *cells), full, level)
        compare(
            f"upsample to {full[0]}×{full[1]} with {name}", ours, partial(upsample, planes, full, level), 2
        )


def detect() -> None:
    """Whole commands, start-up included. The run on one photo comes first, and warms the file cache."""
    if not find_spec("msgspec"):
        sys.exit("`cvtool detect` needs msgspec: run `make gpu-wheels` where there is a network")
    with scratch() as work:
        os.environ["CVTOOL_CACHE"] = str(work / "cache")
        model, one, many = work / "detr", work / "one", work / "many"
        save_random_detr(model)
        one.mkdir(), many.mkdir()
        with ThreadPoolExecutor() as pool:
            shutil.copy(min(pool.map(partial(save_photo, many), range(PHOTOS))), one)

        def seconds(name: str, command: list[object], options: list[object]) -> float:
            options = [*options, "--device", DEVICE, "--threshold", 0.9]
            first, cost = (measure([*command, folder, *options], work / "records") for folder in (one, many))
            assert len((work / "records").read_bytes().splitlines()) == PHOTOS
            print(f"  {name}: one photo {first.seconds:.1f} s; {PHOTOS} photos {cost}", flush=True)
            return cost.seconds

        os.environ["CVTOOL_BACKEND"] = "torch"  # for --toy
        ours = seconds("cvtool", [*CVTOOL, "detect", "-m", model], [])
        for name, (options, target) in PEERS.items():
            at_least(
                f"speed against transformers, {name}", seconds(name, [*PEER, model], options) / ours, target
            )


def save_random_detr(folder: Path) -> None:
    torch.manual_seed(0)
    resnet = transformers.TimmBackboneConfig(
        backbone="resnet18" if TOY else "resnet50", out_indices=[1, 2, 3, 4]
    )
    model = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=resnet, num_labels=91)
    )
    # Whatever this version of transformers starts from, features must neither die out nor overflow fp16.
    for name, tensor in model.model.backbone.state_dict().items():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
        else:
            tensor.fill_(0.7 if name.endswith("weight") else name.endswith("running_var"))
    model.save_pretrained(folder)
    size = {"shortest_edge": 64, "longest_edge": 96} if TOY else {"shortest_edge": 800, "longest_edge": 1333}
    transformers.DetrImageProcessor(size=size).save_pretrained(folder)


def save_photo(folder: Path, number: int) -> Path:
    """Two in three have one of a few usual sizes; the others are cropped at random."""
    random = np.random.default_rng(number)
    cropped = random.permutation([640, random.integers(320, 641)]).tolist()
    width, height = USUAL_SIZES[random.integers(len(USUAL_SIZES))] if number % 3 else cropped
    blobs = Image.fromarray(random.integers(0, 224, (12, 16, 3), np.uint8)).resize((width, height))
    grain = random.integers(0, 32, (height, width, 1), np.uint8)
    Image.fromarray(np.asarray(blobs) + grain).save(path := folder / f"{number:05}.jpg", quality=90)
    return path


if __name__ == "__main__":
    run_parts(kernels, detect)
