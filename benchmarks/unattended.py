"""Kills, a large finished job and damaged files, through the real commands and models."""

import json
import os
import random
import shutil
import subprocess
import zlib
from collections import Counter
from pathlib import Path

from benchmarks.harness import CVTOOL, at_least, at_most, data, measure, run_parts, scratch
from cvtool.batch.journal import End, Entry, Journal, Span
from cvtool.formats.output import Output
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES

KILLS = 20


def photos(folder: Path, count: int) -> Path:
    folder.mkdir()
    for photo in sorted(data("coco-val/images").iterdir())[:count]:
        shutil.copy(photo, folder)
    return folder


def content(path: Path) -> list[tuple[str, bytes]]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(str(file.relative_to(path)), file.read_bytes()) for file in files]


def kills() -> None:
    """Each kill falls at a random moment of what an unbroken run takes; a run that ends starts anew."""
    chance = random.Random(0)
    with scratch() as folder:
        trials = [
            ("jsonl", "out.jsonl", ["detect", photos(folder / "a", 60), "--size", 128, "--threshold", 0.3]),
            ("coco", "out.json", ["detect", folder / "a", "--size", 128, "--threshold", 0.3]),
            ("masks", "out", ["instances", photos(folder / "b", 4), "--size", 256, "--threshold", 0.5]),
        ]
        for format, name, arguments in trials:
            command = [*CVTOOL, *map(str, arguments), "--to", format, "--resume", "-o"]
            measure([*command, folder / f"warm-{name}"])
            seconds = measure([*command, folder / f"unbroken-{name}"]).seconds
            killed = equal = ended = status = 0
            while killed < KILLS or status < 0:
                output = folder / f"{ended}-{name}"
                with subprocess.Popen([*command, output]) as run:
                    try:
                        run.wait(chance.uniform(0.1, 0.7 * seconds) if killed < KILLS else None)
                    except subprocess.TimeoutExpired:
                        run.kill()
                status = run.returncode
                killed += status < 0
                if status >= 0:
                    ended += 1
                    equal += content(output) == content(folder / f"unbroken-{name}")
            at_least(f"{format}: outputs equal to an unbroken run's, over {killed} kills", equal, ended)


def finished_job(folder: Path, count: int) -> list[object]:
    """One real result, repeated for `count` links to its photo: predicting them all would take hours."""
    photo, output = next(photos(folder / "in", 1).iterdir()), folder / "out.jsonl"
    command = [*CVTOOL, "detect", folder / "in", "-o", output, "--resume"]
    measure(command)
    stored = Output(str(output), False, False, lambda path: False)
    assert stored.sidecar
    journal, line, first = Journal(stored.sidecar.path, output), output.read_bytes(), str(photo)
    entry = journal.lines[0]
    assert isinstance(entry, Entry) and entry.span
    journal.log.remove()
    photo = photo.rename(folder / "photo.jpg")
    with output.open("wb") as file:
        for number in range(count):
            path = f"{folder}/in/{number // 1000:04}/IMG_{number:07}.jpg"
            if number % 1000 == 0:
                os.mkdir(os.path.dirname(path))
                copy = shutil.copy2(photo, path)
            else:
                os.link(copy, path)
            text = line.replace(first.encode(), path.encode())
            span = Span(entry.span.store, file.tell(), len(text), zlib.crc32(text))
            journal.log.append(Entry(path, path, entry.stamp, span))
            file.write(text)
        journal.log.append(End(file.tell()))
    stored.adopt_file()
    return command


def nothing_to_do() -> None:
    costs = []
    for count in (10_000, 100_000, 1_000_000)[: 3 if os.environ.get("BENCH_MILLION") else 2]:
        with scratch() as folder:
            command = finished_job(folder, count)
            costs.append(min(measure(command) for _ in range(2)))
            shutil.copy(folder / "photo.jpg", folder / "in" / "new.jpg")
            print(
                f"  {count:,} finished files: {costs[-1]}; with one new file: {measure(command)}", flush=True
            )
            at_least("lines", (folder / "out.jsonl").read_bytes().count(b"\n"), count + 1)
    at_most("seconds for 100,000", costs[1].seconds, 5)
    at_most("MB for 100,000", costs[1].megabytes, 300)
    at_most("cost of ten times the files", costs[-1].seconds / costs[-2].seconds, 10)


def damaged(whole: bytes, chance: random.Random) -> bytes:
    if chance.random() < 0.4:
        return whole[: chance.randrange(len(whole))]
    flipped, reach = bytearray(whole), chance.choice([min(len(whole), 600), len(whole)])
    for _ in range(chance.choice([1, 4, 30])):
        flipped[chance.randrange(reach)] ^= 1 << chance.randrange(8)
    return bytes(flipped)


def _survives(command: list[object]) -> bytes | None:
    """Its standard output, unless it showed a traceback, crashed or hung."""
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=900)
    if b"Traceback" in done.stderr or done.returncode not in (0, 1, 2, 3):
        print(" ", command, done.returncode, done.stderr.decode(errors="replace")[-1500:])
        return None
    return done.stdout


def damaged_media() -> None:
    chance = random.Random(0)
    small = [
        [file for file in sorted(data(kind).rglob("*.*")) if 0 < file.stat().st_size < 400_000]
        for kind in ("formats", "video")
    ]
    images = [file for file in small[0] if file.suffix.lower() in IMAGE_SUFFIXES]
    videos = [file for file in small[1] if file.suffix.lower() in VIDEO_SUFFIXES]
    with scratch() as folder:
        neighbour = min(data("coco-val/images").iterdir(), key=lambda file: file.stat().st_size)
        for number, whole in enumerate(chance.choices(images, k=600) + chance.choices(videos, k=200)):
            (folder / f"{number:03}{whole.suffix}").write_bytes(damaged(whole.read_bytes(), chance))
            shutil.copy(neighbour, folder / f"{number:03}~whole.jpg")
        for command, inputs in ((["classify", "--size", 32, "--fps", 0.2], 1600), (["mvextract"], 200)):
            records = list(map(json.loads, (_survives([*CVTOOL, *command, folder]) or b"").splitlines()))
            at_least(f"{command[0]}: inputs with a record", len({each["path"] for each in records}), inputs)
            at_most(
                "neighbours that failed", sum("~" in each["path"] and "error" in each for each in records), 0
            )
            print(
                "  errors:", Counter(each["error"][:22] for each in records if "error" in each).most_common()
            )


def damaged_labels() -> None:
    chance, failures = random.Random(0), 0
    with scratch() as folder:
        command = [
            *CVTOOL,
            "instances",
            photos(folder / "in", 2),
            "--size",
            256,
            "-o",
            folder / "jsonl.jsonl",
        ]
        measure(command)
        formats = ("coco", "yolo", "voc", "label-studio", "masks")
        for format in formats:
            measure([*CVTOOL, "convert", folder / "jsonl.jsonl", "--to", format, "-o", folder / format])
        for name in (*formats, "jsonl.jsonl") * 34:
            files = [path for path in (folder / name, *sorted((folder / name).rglob("*"))) if path.is_file()]
            file = chance.choice([path for path in files if path.suffix != ".jpg"])
            whole = file.read_bytes()
            file.write_bytes(damaged(whole or b"\n", chance))
            images = ["--images", folder / "in"] * (name == "masks")
            failures += _survives([*CVTOOL, "convert", folder / name, *images, "--to", "coco"]) is None
            file.write_bytes(whole)
    at_most("tracebacks in 204 damaged label files", failures, 0)


if __name__ == "__main__":
    run_parts(kills, nothing_to_do, damaged_media, damaged_labels)
