"""Every command and format for pictures and labels, on one small input and on large ones."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CVTOOL, ROOT, measure, peer_environment
from benchmarks.photo_sets import CROWDS, HEICS, JPEGS, PHOTO, THUMBNAILS
from benchmarks.rows import Floor, Peer, Row, print_table

PEERS = ROOT / "benchmarks" / "peers"
FLOORS = [sys.executable, "-m", "benchmarks.floors"]
# The thumbnails' own short side. At the usual 224, the model would hide all else that an input costs.
SMALL_SIDE = 96


def predicting(out: Path) -> Iterator[Row]:
    photo, jpegs = PHOTO.first(1), JPEGS.first(8)
    for command, name, files in [
        ("detect", PHOTO.name, photo),
        ("detect", JPEGS.name, jpegs),
        ("detect", HEICS.name, HEICS.first(4)),
        ("classify", PHOTO.name, photo),
        ("classify", JPEGS.name, jpegs),
        ("classify", "500 thumbnails", THUMBNAILS.first(500)),
        ("embed", PHOTO.name, photo),
        ("embed --to npz", "100 thumbnails", THUMBNAILS.first(100)),
    ]:
        pipeline = [sys.executable, PEERS / "pipelines.py", command.split()[0], *files]
        yield Row(command, name, [*CVTOOL, *command.split(), *files], Peer("transformers", pipeline))
    yield Row(
        "classify",
        HEICS.name,
        [*CVTOOL, "classify", HEICS.images],
        Floor("decoding", [*FLOORS, "recode", HEICS.images]),
    )
    yield Row(
        f"classify --size {SMALL_SIDE}",
        THUMBNAILS.name,
        [*CVTOOL, "classify", THUMBNAILS.images, "--size", SMALL_SIDE, "-o", out / "labels.jsonl"],
        Floor("the model", [*FLOORS, "classifier", THUMBNAILS.count, SMALL_SIDE]),
    )
    for command, name, files in [
        ("instances", PHOTO.name, photo),
        ("instances", "1 crowd", CROWDS.first(1)),
        ("segment", PHOTO.name, photo),
        ("segment", "2 JPEGs of 24 MP", jpegs[:2]),
        ("redact", PHOTO.name, photo),
        ("redact", "2 JPEGs of 24 MP", jpegs[:2]),
    ]:
        ours = [*CVTOOL, command, *files, "--threshold", 0.5]
        theirs = [sys.executable, PEERS / "transformers_predict.py", *files, "--threshold", 0.5, "--masks"]
        if command == "redact":
            ours, theirs = [*ours, "-o", out], [*theirs, "--blurred", out]
        yield Row(command, name, ours, Peer("transformers", theirs))


def converting(out: Path) -> Iterator[Row]:
    python = peer_environment("supervision-opencv", "supervision", "opencv-python-headless") / "python"
    supervision = "supervision", [python, PEERS / "supervision_write.py"]
    pycocotools = "pycocotools, OpenCV", [sys.executable, PEERS / "pycocotools_pictures.py"]
    for to, peer, sets in [
        ("jsonl", supervision, [PHOTO, THUMBNAILS]),
        ("csv", supervision, [PHOTO, THUMBNAILS]),
        ("table", None, [PHOTO, THUMBNAILS]),
        ("paths", None, [PHOTO, THUMBNAILS]),
        ("coco", supervision, [PHOTO, THUMBNAILS, CROWDS]),
        ("yolo", supervision, [PHOTO, THUMBNAILS, CROWDS, JPEGS]),
        ("voc", supervision, [PHOTO, THUMBNAILS]),
        ("label-studio", None, [PHOTO, THUMBNAILS]),
        ("overlay", supervision, [PHOTO, THUMBNAILS, CROWDS, JPEGS]),
        ("crops", supervision, [PHOTO, CROWDS, JPEGS]),
        ("masks", pycocotools, [PHOTO, CROWDS, JPEGS]),
        ("cutouts", pycocotools, [PHOTO, CROWDS, JPEGS]),
    ]:
        for photos in sets:
            beside = (
                Peer(peer[0], [*peer[1], photos.records, to, out])
                if peer
                else Floor("JSON in and out", [*FLOORS, "parse", photos.records, out])
            )
            target = out / "labels.json" if to == "label-studio" else out / "result"
            command = [*CVTOOL, "convert", photos.records, "--to", to, "-o", target]
            yield Row(f"convert --to {to}", photos.name, command, beside)
    yield Row(
        "convert --to overlay",
        HEICS.name,
        [*CVTOOL, "convert", HEICS.records, "--to", "overlay", "-o", out],
        Floor("decoding, encoding", [*FLOORS, "recode", HEICS.images, out]),
    )


def scoring() -> Iterator[Row]:
    for photos in (PHOTO, THUMBNAILS, CROWDS, JPEGS):
        kinds = ["bbox", "segm"][: 1 + photos.has_masks]
        peer = [sys.executable, PEERS / "pycocotools_eval.py", photos.truth, photos.results, *kinds]
        yield Row(
            "eval", photos.name, [*CVTOOL, "eval", photos.results, photos.truth], Peer("pycocotools", peer)
        )


def rows(out: Path) -> Iterator[Row]:
    yield from predicting(out)
    yield from converting(out)
    yield from scoring()


if __name__ == "__main__":
    for command in ("instances", "classify", "embed", f"classify --size {SMALL_SIDE}"):  # downloads, compiles
        measure([*CVTOOL, *command.split(), *PHOTO.first(1)])
    print_table(rows)
