"""`mgm-pretrain`'s speed and masks, and `finetune action` on real clips."""

import os
import statistics
import sys
import time

from benchmarks.finetune import PEERS, RUNS, last_line
from benchmarks.harness import CVTOOL, ROUNDS, at_least, at_most, data, has_bf16, measure, run_parts, scratch

SEEDS = os.environ.get("BENCH_SEEDS", "0 1 2").split()
BATCH = 4


def speed() -> None:
    """The whole command, against the steps alone of transformers."""
    ours, steps, theirs = [], [], []
    for _ in range(ROUNDS):
        with scratch() as out:
            options = ["--batch-size", BATCH, "--epochs", 1, "-o", out / "run"]
            cost = measure([*CVTOOL, "mgm-pretrain", data("actions"), *options])
            epoch = last_line(out / "run" / "history.jsonl")
            ours.append(epoch["step"] * BATCH / cost.seconds), steps.append(epoch["clips_per_second"])
            peer = [sys.executable, PEERS / "transformers_pretrain.py", "bf16" if has_bf16() else "fp32"]
            peer_cost = measure(peer, out / "peer")
            theirs.append(float((out / "peer").read_text()))
    print(f"  mgm-pretrain: {max(ours):.2f} clips/s, {max(steps)} in its steps; {cost}")
    print(f"  transformers: {max(theirs):.2f} clips/s; {peer_cost}")
    at_least("times the speed of transformers", max(ours) / max(theirs), 1.5)


def mask_time() -> None:
    """Loading the same clips with each mask, against a whole step."""
    import torch

    from cvtool.allocator import keep_freed_memory
    from cvtool.backends.hardware import Hardware
    from cvtool.training.learner import Learner
    from cvtool.training.precision import for_training
    from cvtool.training.settings import Settings
    from cvtool.training.video.pretrain import Pretrain
    from cvtool.training.video.start import VideoStart
    from cvtool.training.video.videos import read_unlabelled

    keep_freed_memory()
    hardware, batches = for_training(Hardware.choose("cpu"), None), 4
    for path in ("actions/val", "video/h264_main_people.mp4"):
        seconds: dict[str, list[float]] = {"motion": [], "tube": [], "network": []}
        for mask in ["motion", "tube"] * 5:
            settings = Settings(task="pretrain", mask=mask)
            start, videos = VideoStart.of(settings, {}), read_unlabelled(str(data(path)), settings, 1)
            task, began = Pretrain(start.spec, videos, hardware.threads), time.perf_counter()
            for first in range(batches):
                torch.manual_seed(first)
                batch = task.batch([(first * BATCH + n) % len(task.epoch) for n in range(BATCH)], None)
            seconds[mask].append((time.perf_counter() - began) / batches)
        model = start.model(start.spec)
        learner = Learner(model, task, task.freezing("auto", model, 0, None), hardware)
        for _ in range(4):
            began = time.perf_counter()
            learner.step(batch, 1e-4)
            seconds["network"].append(time.perf_counter() - began)
        motion, tube, network = map(min, seconds.values())
        print(
            f"  {path}: a batch loads in {motion:.3f} s, with tube in {tube:.3f} s; network {network:.3f} s"
        )
        at_most("share of a step that motion masks take", (motion - tube) / (motion + network), 0.05)


def cover() -> None:
    """Of a small moving object, at ratio 0.5, after x264 with its defaults and a random crop and flip."""
    import torch

    from tests.support import write_video
    from tests.video.samples import wandering_object
    from tests.video.test_loading import MASKS, hidden_shares

    torch.manual_seed(0)
    for camera, pans in (
        ("still", [(0, 0)] * 6),
        ("panning", [(2, 0), (-4, 1), (1, 3), (6, 0), (0, -2), (3, 3)]),
    ):
        with scratch() as out:
            videos = (
                write_video(out / "a.mp4", wandering_object(*each), rate=25) for each in enumerate(pans)
            )
            shares = [hidden_shares(video, MASKS, shots=12) for video in videos]
        means = (f"{mask} {statistics.fmean(each[mask] for each in shares):.3f}" for mask in MASKS)
        print(f"  {camera}: {', '.join(means)}")
        at_least("share that motion hides, in the worst video", min(each["motion"] for each in shares), 0.9)


def action() -> None:
    """Scored by `cvtool eval`, on the tuned CPU path."""
    scores = []
    for seed in SEEDS:
        run = RUNS / "action"
        with scratch() as out:
            options = ["-o", run, "--overwrite", "--max-time", 600, "--seed", seed]
            cost = measure([*CVTOOL, "finetune", "action", data("actions"), *options])
            measure([*CVTOOL, "eval", "-m", run, data("actions"), "--subset", "val"], out / "scores")
            scores.append(last_line(out / "scores")["accuracy"])
        print(f"  seed {seed}: {scores[-1]:.4f} in {cost}; last epoch {last_line(run / 'history.jsonl')}")
    at_least("the lowest accuracy", min(scores), 0.75)


if __name__ == "__main__":
    run_parts(speed, mask_time, cover, action)
