"""Every command and format on video, each beside its peer or its floor. Arguments choose rows."""

import compileall
import shutil
import sys

from benchmarks.footage import repeated, wall_4k
from benchmarks.harness import CVTOOL, ROOT, data, measure, peer_environment
from benchmarks.rows import Floor, Peer, Row, generated, print_table

_FLOOR = [sys.executable, ROOT / "benchmarks/peers/video_floor.py"]


def predicting(out):
    small = "1080×720, 30 frames", data("video/h264_1080x720_bframes_face.mp4")
    few, some = ((f"4K H.264, {count} frames", wall_4k("h264", count)) for count in (5, 17))
    clip, clip_hevc, long, long_hevc = (
        (f"4K {name}, {count} frames", wall_4k(codec, count))
        for count in (120, 480)
        for codec, name in (("h264", "H.264"), ("hevc", "HEVC"))
    )
    # The command, the input, and what the floor does.
    for command, (name, video), floor in [
        ("detect --every 3", small, "detect --every 3"),
        ("detect --to overlay", some, "detect --encode h264"),
        ("detect --to crops", some, "detect"),
        ("detect --to yolo", some, "detect --encode jpeg"),
        ("detect --to mot", some, "detect"),
        ("detect --fps 1", long, "detect --every 30"),
        ("detect --every 100", long_hevc, "detect --every 100"),
        ("instances --every 10 --to overlay", small, "instances --every 10 --encode h264"),
        ("instances --to overlay", few, "instances --encode h264"),
        ("instances --to cutouts", few, "instances --encode rgba"),
        ("segment --to masks", few, "instances --encode ids"),
        ("redact", few, "redact --encode h264"),
        ("classify", small, "classify"),
        ("classify", clip, "classify"),
        ("embed", small, "embed --views 8"),
        ("embed", long, "embed --views 8"),
        ("embed", clip_hevc, "embed --views 8"),
    ]:
        output = ["-o", f"{out}/"] if "--to" in command or command == "redact" else []
        parts = "decoding, model, encoding" if "--encode" in floor else "decoding, model"
        beside = Floor(parts, [*_FLOOR, video, "--model", *floor.split()])
        yield Row(f"`{command}`", name, [*CVTOOL, *command.split(), video, *output], beside)


def motion(out):
    peer = peer_environment("mv-extractor", "motion-vector-extractor")
    opencv = peer_environment("dvr-scan", "dvr-scan")
    library = [peer / "python", ROOT / "benchmarks/peers/mv_extractor_library.py"]
    people = data("video/h264_main_people.mp4")
    small = "768×432, 377 frames", data("video/h264_baseline_cars.mp4")
    long = (
        "768×432, 6,970 frames",
        generated("people", lambda to: repeated(people, 5, to / "a.mp4")) / "a.mp4",
    )
    large = "4K H.264, 120 frames", wall_4k("h264", 120)

    def row(to, name, video, beside):
        output = [] if to in ("jsonl", "csv", "events") else ["-o", out / "a"]
        return Row(f"`mvextract --to {to}`", name, [*CVTOOL, "mvextract", video, "--to", to, *output], beside)

    for name, video in (small, long, large):
        yield row("jsonl", name, video, Peer("`VideoCap`", [*library, video]))
        for to in ("npz", "mv-extractor"):
            yield row(
                to, name, video, Peer("`extract_mvs`", [peer / "extract_mvs", video, "-s", "-d", out / "a"])
            )
        yield row("csv", name, video, Floor("decoding", [*_FLOOR, video]))
    for name, video in (small, large):
        flow = [opencv / "python", ROOT / "benchmarks/peers/opencv_flow.py", video, out / "a"]
        yield row("grid", name, video, Peer("OpenCV's DIS flow", flow))
        yield row("events", name, video, Peer("DVR-Scan", [opencv / "dvr-scan", "-so", "-q", "-i", video]))
    for name, video in (small, ("4K H.264, 17 frames", wall_4k("h264", 17))):
        yield row("overlay", name, video, Floor("decoding, encoding", [*_FLOOR, video, "--encode", "h264"]))
    folder = generated("videos", _copy_samples)
    yield row("jsonl", "a folder of 14", folder, Peer("`VideoCap`", [*library, *sorted(folder.iterdir())]))
    video = wall_4k("hevc", 120)
    yield row(
        "jsonl", "4K HEVC, 120 frames", video, Floor("decoding, re-encoding", [*_FLOOR, video, "--reencode"])
    )


def _copy_samples(folder):
    """Twice each that mv-extractor can read: H.264 and MPEG-4."""
    for pattern in ("h264_*.mp4", "h264_*.mov", "mpeg4_*.avi"):
        for video in data("video").glob(pattern):
            for copy in range(2):
                shutil.copy(video, folder / f"{copy}-{video.name}")


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "cvtool", quiet=1)  # as installing does, and has done for the peer
    measure(
        [*CVTOOL, "models", "pull", "detr-resnet-50", "sam2.1-hiera-tiny", "efficientnet_b0", "dinov2-small"]
    )
    print_table(lambda out: [*predicting(out), *motion(out)])
