"""Pre-trains with each mask, then scores a linear probe on `cvtool embed`'s vectors, beside no pre-training.

The defaults fit a laptop. On a real set:
python -m benchmarks.masks kinetics/ --keep vectors/ --pretrain="-m videomae-base --scratch --epochs 200"
"""

import argparse
import hashlib
import shlex
import statistics
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import CVTOOL, data, measure, scratch
from cvtool.training.data import Data, read_data
from cvtool.training.settings import Settings

NONE = "none"
MASKS = [NONE, "motion", "sparse", "simulated", "tube", "random"]
# One step that moves nothing, which leaves the starting weights in a run with the same clips.
UNTRAINED = ["--lr", "1e-30", "--max-time", "0.001"]


def embed(videos: Data, mask: str, seed: int, options: list[str], vectors: Path) -> None:
    with scratch() as out:
        for name, records in (("train", videos.train), ("all", videos.train + videos.val)):
            (out / f"{name}.txt").write_text("".join(f"{Path(each.file).resolve()}\n" for each in records))
        chosen = UNTRAINED if mask == NONE else ["--mask", mask]
        measure(
            [*CVTOOL, "mgm-pretrain", out / "train.txt", "-o", out / "run", "--seed", seed, *options, *chosen]
        )
        measure([*CVTOOL, "embed", "-m", out / "run", "--files-from", out / "all.txt", "-o", vectors])


def probe_accuracy(videos: Data, vectors: Path) -> float:
    labels, count = [each.labels[0].label for each in videos.train + videos.val], len(videos.train)
    features = np.load(vectors)["embeddings"]
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.02, max_iter=1000))
    return probe.fit(features[:count], labels[:count]).score(features[count:], labels[count:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", help="labelled videos, as for `finetune action`")
    parser.add_argument(
        "--pretrain", default="-m videomae-tiny --frames 8 --size 96 --epochs 2", help="options"
    )
    parser.add_argument("--masks", nargs="+", choices=MASKS, default=MASKS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the vectors, so that a rerun continues")
    asked = parser.parse_args()
    path = asked.data or str(data("actions"))
    videos = read_data(path, Settings(task="action"))
    key = hashlib.sha256(f"{videos.fingerprint} {asked.pretrain}".encode()).hexdigest()[:8]
    with scratch() as out:
        for mask in asked.masks:
            scores = []
            for seed in range(asked.seeds):
                vectors = (asked.keep or out) / f"{key}-{mask}-{seed}.npz"
                if not vectors.exists():
                    embed(videos, mask, seed, shlex.split(asked.pretrain), vectors)
                scores.append(probe_accuracy(videos, vectors))
            print(
                f"  {mask}: {statistics.fmean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
