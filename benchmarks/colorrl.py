"""ColorRL beside the boundary method, and beside the connected components of its own foreground."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as rle
from scipy import ndimage

from benchmarks.finetune import RUNS, last_line, train
from benchmarks.harness import (
    CVTOOL,
    ROOT,
    at_least,
    at_most,
    data,
    measure,
    run_parts,
    scratch,
    side_by_side,
)
from tests.training import clusters

GENERATED = ROOT / "build" / "generated"
COLORRL = ("-m", "colorrl")


def generated(draw, train_count: int, val_count: int) -> Path:
    folder = GENERATED / draw.__name__
    return folder if folder.exists() else clusters.write_set(folder, draw, train_count, val_count)


def disc_set() -> Path:
    return generated(clusters.disc_clusters, 400, 100)


def tissue_set() -> Path:
    return generated(clusters.tissue, 60, 10)


def components_pq(folder: Path, *source: object) -> float:
    """Of the connected components of all the masks that the command `source` gives for `folder`'s val."""
    with scratch() as out:
        measure([*CVTOOL, *source], out / "records")
        for line in (out / "records").read_text().splitlines():
            record = json.loads(line)
            foreground = np.zeros((record["height"], record["width"]), bool)
            for found in record["objects"]:
                foreground |= rle.decode(found["mask"]) > 0
            image, target = Path(record["path"]).resolve(), out / "components"
            ids = Image.fromarray(ndimage.label(foreground)[0].astype(np.uint16))
            clusters.save(ids, target / "instances" / f"{image.stem}.png")
            (target / "images").mkdir(exist_ok=True)
            (target / "images" / image.name).symlink_to(image)
        measure([*CVTOOL, "eval", out / "components", folder / "val"], out / "scores")
        return last_line(out / "scores")["pq"]


def discs() -> None:
    folder = disc_set()
    truth = components_pq(folder, "convert", folder / "val", "--to", "jsonl")
    at_most("PQ of the true foreground's components", truth, 0.02)
    train("discs", "instances", folder, 180, "pq", 0.85, *COLORRL)


def discs_actor_critic() -> None:
    train("discs-actor-critic", "instances", disc_set(), 180, "pq", 0.6, *COLORRL, "--rule", "actor-critic")


def discs_boundary() -> None:
    train("discs-boundary", "instances", disc_set(), 180, "pq", 0)


def nuclei() -> None:
    folder = data("nuclei")
    pq = train("nuclei", "instances", folder, 600, "pq", 0.64, *COLORRL)
    components = components_pq(folder, "instances", "-m", RUNS / "nuclei", folder / "val" / "images")
    at_least(f"PQ above the components of its own foreground ({components:.3f})", pq - components, 0.03)


def tissue() -> None:
    train("tissue", "instances", tissue_set(), 60, "pq", 0, *COLORRL)


def tissue_actor_critic() -> None:
    train("tissue-actor-critic", "instances", tissue_set(), 60, "pq", 0, *COLORRL, "--rule", "actor-critic")


def tissue_boundary() -> None:
    train("tissue-boundary", "instances", tissue_set(), 60, "pq", 0)


def throughput() -> None:
    """Of the runs that `discs` and `discs_boundary` have made, on one picture with thousands of discs."""
    with scratch() as out:
        clusters.write_set(out, lambda rng: clusters.disc_clusters(rng, 32, 32), 0, 1)
        names = ("discs", "discs-boundary")
        commands = {name: [*CVTOOL, "instances", "-m", RUNS / name, out / "val" / "images"] for name in names}
        side_by_side(commands, stdout_folder=out)
        for name in names:
            measure([*CVTOOL, "eval", out / name, out / "val"], out / "scores")
            print(f"  {name}: PQ {last_line(out / 'scores')['pq']:.3f}")


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "resnet18.a1_in1k"])
    run_parts(
        discs,
        discs_actor_critic,
        discs_boundary,
        nuclei,
        tissue,
        tissue_actor_critic,
        tissue_boundary,
        throughput,
    )
