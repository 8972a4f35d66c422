"""`--skip-still` against a run on every frame, and `--track` on known paths."""

from pathlib import Path

import msgspec

from benchmarks import crossings
from benchmarks.agreement import f1, held, missed_stays
from benchmarks.harness import CVTOOL, at_least, at_most, data, measure, run_parts, scratch, side_by_side
from cvtool.media.video_writer import Encoding, write_clip
from cvtool.records import Record


def read(path: Path) -> list[Record]:
    return msgspec.json.Decoder(Record).decode_lines(path.read_bytes())


def score(skipped: list[Record], full: list[Record]) -> None:
    """`--every N` would see the same pictures as `full` did, so its records are taken from there."""
    found, wanted = ([record.objects or [] for record in records] for records in (skipped, full))
    runs = sum(not record.carried for record in skipped)
    every = round(len(full) / runs)
    print(f"  the model ran on {runs} of {len(full)} frames")
    at_least("F1", f1(found, wanted), 0.9)
    at_least(f"F1, against that of --every {every}", f1(found, wanted), f1(held(wanted, every), wanted))
    missed, stays = missed_stays(found, wanted, (len(full) - 1) / full[-1].time)
    at_most(f"missed of {stays} objects that stay a second", missed, 0)


def _race(name: str) -> None:
    print(name)
    detect = [*CVTOOL, "detect", data("video") / name]
    with scratch() as folder:
        costs = side_by_side(
            {"every frame": detect, "skipping": [*detect, "--skip-still"]}, stdout_folder=folder
        )
        score(read(folder / "skipping"), read(folder / "every frame"))
    at_least("times faster", costs["every frame"].seconds / costs["skipping"].seconds, 5)


def people() -> None:
    _race("h264_main_people.mp4")


def cars() -> None:
    _race("h264_baseline_cars.mp4")


def identities() -> None:
    """A small --size keeps the runs short."""
    cutouts = list(crossings.people())
    with scratch() as folder:
        video, records = folder / "scene.mp4", folder / "records"
        for number, (name, scene) in enumerate(crossings.SCENES.items()):
            frames, truth = crossings.film(scene, cutouts[number:])
            with video.open("wb") as file:
                write_clip(file, frames, crossings.RATE, Encoding("libx264", "yuv420p", {}))
            for options in (["--track"], ["--track", "--skip-still"]):
                measure([*CVTOOL, "detect", video, "--size", crossings.SIZE[1], *options], records)
                changes = crossings.identity_changes([each.objects or [] for each in read(records)], truth)
                at_most(f"changes of identity, {name}, {' '.join(options)}", changes, 0)


if __name__ == "__main__":
    measure([*CVTOOL, "models", "pull", "detr-resnet-50"])
    run_parts(people, cars, identities)
