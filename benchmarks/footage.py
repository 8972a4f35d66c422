"""Large and long videos for the benchmarks, made from the samples."""

from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.harness import data
from benchmarks.rows import generated

# A phone's rate, key frames and B-frames, at a bit rate between a phone's and a streaming service's.
_RATE, _FRAMES = 30, 120
_ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "b": "25M", "x264-params": "keyint=60:scenecut=0"}),
    "hevc": ("libx265", {"preset": "ultrafast", "b": "15M", "x265-params": "keyint=60:log-level=none"}),
}
_PEOPLE, _CARS, _BUNNY = "h264_main_people.mp4", "h264_baseline_cars.mp4", "h264_720p_bunny.mp4"
# Each sample, and the frame that it starts at.
_WALL = [
    [(_PEOPLE, 30), (_CARS, 40), (_PEOPLE, 200)],
    [(_BUNNY, 0), (_PEOPLE, 420), (_BUNNY, 210)],
    [(_PEOPLE, 700), (_CARS, 180), (_PEOPLE, 1100)],
]


def wall_4k(codec: str, frames: int) -> Path:
    """Nine videos side by side at 3840×2160. Past four seconds, it starts over."""
    whole = generated(f"wall-{codec}", lambda folder: _write_wall(folder / "wall.mp4", codec)) / "wall.mp4"
    times = -(-frames // _FRAMES)
    folder = generated(f"wall-{codec}-{frames}", lambda to: repeated(whole, times, to / "wall.mp4", frames))
    return folder / "wall.mp4"


def repeated(video: Path, times: int, name: Path | str, most_frames: int | None = None) -> Path:
    """`video` several times over, without re-encoding."""
    with av.open(str(name), "w") as output:
        copy, start, count = None, 0, 0
        for _ in range(times):
            with av.open(str(video)) as source:
                stream = source.streams.video[0]
                copy = copy or output.add_stream_from_template(stream)
                for packet in source.demux(stream):
                    if packet.size and count != most_frames:
                        packet.pts, packet.dts, packet.stream = packet.pts + start, packet.dts + start, copy
                        output.mux(packet)
                        count += 1
                start += stream.duration
    return Path(name)


def _write_wall(path: Path, codec: str) -> None:
    rows = [[_tiles(*sample) for sample in row] for row in _WALL]
    with av.open(str(path), "w") as output:
        encoder, options = _ENCODERS[codec]
        stream = output.add_stream(encoder, _RATE, options, width=3840, height=2160)
        for _ in range(_FRAMES):
            wall = np.vstack([np.hstack([next(tiles) for tiles in row]) for row in rows])
            output.mux(stream.encode(av.VideoFrame.from_ndarray(wall, "rgb24")))
        output.mux(stream.encode(None))


def _tiles(name: str, first: int):
    with av.open(str(data("video") / name)) as container:
        for frame in islice(container.decode(video=0), first, None):
            yield frame.to_ndarray(width=1280, height=720, format="rgb24", interpolation="BICUBIC")
