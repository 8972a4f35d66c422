"""`cvtool finetune` with its defaults on real data, and the speed of the runs that it makes."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import (
    CVTOOL,
    ROOT,
    Command,
    at_least,
    at_most,
    data,
    measure,
    peer_environment,
    run_parts,
    scratch,
    side_by_side,
)

RUNS = ROOT / "build" / "runs"
PEERS = ROOT / "benchmarks" / "peers"


def last_line(path: Path) -> dict:
    return json.loads(path.read_text().splitlines()[-1])


def train(
    name: str,
    task: str,
    folder: str | Path,
    seconds: float,
    score: str,
    target: float,
    *options: object,
    scoring: Callable[[Path], dict] | None = None,
) -> float:
    """Unless told how to score the run: on the validation part, as training did."""
    run = RUNS / name
    with scratch() as out:
        training = [*CVTOOL, "finetune", task, data(folder), "-o", run, "--overwrite", "--max-time", seconds]
        cost = measure([*training, *options], out / "log")
        reported = last_line(out / "log")[score]
    print(f"{name}: {cost}; last epoch {last_line(run / 'history.jsonl')}", flush=True)
    if scoring:
        scored = scoring(run)[score]
    else:
        val = data(folder) / "val"
        images = val / "images" if (val / "images").exists() else val
        scored = scores_of([task, "-m", run, images], [data(folder), "--subset", "val"])[score]
        at_most("difference from the score that training reported", abs(scored - reported), 0.01)
    at_least(score, scored, target)
    at_most("seconds", cost.seconds, seconds)
    return scored


def scores_of(predicting: Command, truth: Command) -> dict:
    """Through a predicting command and `cvtool eval`."""
    with scratch() as out:
        cost = measure([*CVTOOL, *predicting], out / "records")
        measure([*CVTOOL, "eval", out / "records", *truth], out / "scores")
        scores = last_line(out / "scores")
    print(f"  predicting: {cost};", {name: each for name, each in scores.items() if isinstance(each, float)})
    return scores


def classify() -> None:
    train("classify", "classify", "ants-bees", 60, "accuracy", 0.94)


def unet() -> None:
    train("unet", "segment", "camvid", 600, "miou", 0.70)


def deeplab() -> None:
    train("deeplab", "segment", "camvid", 600, "miou", 0.70, "-m", "deeplabv3plus")


def boundary() -> None:
    train("boundary", "instances", "nuclei", 600, "pq", 0.65)


def time_to_miou() -> None:
    """The peer trains for two epochs; given a quarter of its time, we must reach its mIoU."""
    packages = peer_environment("smp", "--no-deps", "segmentation-models-pytorch==0.5.0").parent
    with scratch() as out:
        path = f"PYTHONPATH={next(packages.glob('lib/*/site-packages'))}"
        cost = measure(["env", path, sys.executable, PEERS / "smp_train.py", data("camvid"), 2], out / "log")
        miou = last_line(out / "log")["miou"]
    print(f"segmentation-models-pytorch: mIoU {miou:.3f} in {cost}")
    train("race", "segment", "camvid", round(cost.seconds / 4), "miou", miou)


def throughput() -> None:
    """Of the runs that `classify` and `unet` have made."""
    for command, run, folder in [
        ("classify", "classify", "ants-bees"),
        ("segment", "unet", "camvid/train/images"),
    ]:
        costs = side_by_side(
            {
                command: [*CVTOOL, command, "-m", RUNS / run, data(folder)],
                "eager torch": [sys.executable, PEERS / "eager_predict.py", RUNS / run, data(folder)],
            }
        )
        at_least(
            "times the throughput of eager torch", costs["eager torch"].seconds / costs[command].seconds, 3
        )


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "efficientnet_b0", "resnet18.a1_in1k"])
    run_parts(classify, unet, deeplab, boundary, time_to_miou, throughput)
