"""Clips and masks: the right frames, from any file, with the subject hidden."""

import io
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cvtool.batch.framing import with_every_frame
from cvtool.errors import InputError, Stopped
from cvtool.formats.embeddings import EmbeddingsWriter
from cvtool.formats.output import Output
from cvtool.formats.writer import Result
from cvtool.media.clips import read_clips
from cvtool.media.source import Source
from cvtool.media.video import Video
from cvtool.media.viewing import Viewing, clip_numbers
from cvtool.models.video.config import VideoConfig
from cvtool.records import Record
from cvtool.training.settings import Settings
from cvtool.training.video import footage
from cvtool.training.video.footage import Footage, Shot
from cvtool.training.video.masks import hide
from cvtool.training.video.spool import Spool
from cvtool.training.video.videos import Piece, read_unlabelled
from tests.motion.scenes import X265
from tests.support import write_video
from tests.video.samples import number_of, numbered_frames, object_tokens, wandering_object

MASKS = ["motion", "sparse", "simulated", "tube", "random"]


def footage_of(path, frames=16, size=224, stride=4, first=0, count=None):
    (video,) = read_unlabelled(str(path), Settings(task="pretrain"), 1).videos.values()
    piece = Piece(video, first, count or video.timeline.count)
    config = VideoConfig(frames=frames, size=size, width=8, depth=1, heads=1, hidden=8)
    return Footage([[piece]], config, stride, 1, with_motion=True), piece


def hidden_shares(path, kinds, shots=6):
    """Of the object's tokens, at ratio 0.5."""
    source, piece = footage_of(path)
    clips = list(zip(*source.clips([Shot.at_random(piece) for _ in range(shots)]), strict=True))
    objects = torch.stack([object_tokens(pixels) for pixels, _ in clips])
    masks = {kind: torch.stack([hide(kind, 0.5, *clip) for clip in clips]) for kind in kinds}
    return {kind: mask[objects].float().mean().item() for kind, mask in masks.items()}


@pytest.mark.parametrize("pan", [(0, 0), (3, 0), (-2, 5)])
def test_motion_masks_hide_a_small_moving_object_and_others_half_of_it(pan):
    torch.manual_seed(0)
    shares = hidden_shares(write_video("clip.mp4", wandering_object(1, pan), rate=25), MASKS)
    assert shares["motion"] >= 0.9 and shares["sparse"] >= 0.8
    assert shares["tube"] == pytest.approx(0.5, abs=0.12) and shares["random"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("turned.mp4", {"rotation": 90, "options": {"preset": "veryfast"}}),
        ("hevc.mp4", {"codec": "libx265", "options": X265 | {"preset": "ultrafast"}, "rotation": 270}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"b": "1500k", "bf": "2"}}),
        ("intra.mp4", {"options": {"g": "1", "preset": "ultrafast"}}),
    ],
)
def test_other_codecs_and_rotations_give_the_same_cover(name, settings):
    torch.manual_seed(0)
    path = write_video(name, wandering_object(2, (2, 1)), rate=25, **settings)
    assert hidden_shares(path, ["motion"], shots=4)["motion"] >= 0.9


@given(st.sampled_from(MASKS), st.floats(0.001, 0.999), st.integers(1, 5), st.integers(2, 9), st.booleans())
def test_the_count_is_exact(kind, ratio, steps, side, moves):
    pixels = torch.randint(0, 256, (2 * steps, 8 * side, 8 * side, 3), dtype=torch.uint8)
    mask = hide(kind, ratio, pixels, torch.rand(steps, side, side) * moves)
    each = min(max(round(ratio * side**2), 1), side**2 - 1)
    assert mask.sum() == steps * each
    assert kind == "random" or (mask.sum((1, 2)) == each).all()
    assert kind != "tube" or (mask == mask[0]).all()


@given(st.integers(1, 300), st.integers(2, 32), st.integers(1, 9), st.floats(0, 1))
def test_a_clip_lies_in_its_video(count, frames, stride, position):
    numbers = clip_numbers(count, frames, stride, position)
    assert len(numbers) == frames and numbers == sorted(numbers) and 0 <= numbers[0] <= numbers[-1] < count
    assert numbers[-1] - numbers[0] == min(count - 1, (frames - 1) * stride)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "a.webm"])
def test_seeking_finds_the_very_frames_without_decoding_those_before(name, monkeypatch):
    codec = {"codec": "libvpx", "options": {"g": "20", "b": "400k", "deadline": "realtime"}}
    settings = codec if name == "a.webm" else {"options": {"g": "20", "qp": "8", "sc_threshold": "0"}}
    path = write_video(name, numbered_frames(600), rate=25, **settings)
    source, piece = footage_of(path, frames=4, size=32, stride=3, first=505, count=20)
    decoded, accept = [], Video.accept
    monkeypatch.setattr(Video, "accept", lambda video, header: decoded.append(1) or accept(video, header))
    read, packets = [], Video.packets
    monkeypatch.setattr(Video, "packets", lambda video: (read.append(1) or each for each in packets(video)))

    (pixels,), _ = source.clips([Shot(piece, position=1)])
    assert [number_of(picture) for picture in pixels.numpy()] == [515, 518, 521, 524]
    assert len(decoded) < 120 and len(read) < 120

    decoded.clear()
    (clip,) = read_clips(open(path, "rb"), Viewing(2, 5, 3, lambda frame: frame.pixels()))
    assert [[number_of(picture) for picture in view] for view in clip.views] == [
        [0, 5],
        [297, 302],
        [594, 599],
    ]
    assert len(decoded) < 200


def test_a_codec_without_vectors_is_encoded_again_only_once(monkeypatch):
    path = write_video("a.avi", numbered_frames(30), "mjpeg", pixel_format="yuvj420p")
    copies, copy = [], footage.copy_with_vectors
    monkeypatch.setattr(footage, "copy_with_vectors", lambda pictures: copies.append(1) or copy(pictures))
    source, piece = footage_of(path, frames=4, size=32)
    first, _, again = (source.clips([Shot(piece, position)])[0] for position in (0.2, 1, 0.2))
    assert len(copies) == 1 and first.equal(again)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_loader_processes_share_their_copies():
    spool = Spool(2)
    if (child := os.fork()) == 0:
        os._exit(spool.get(1, lambda: b"made by the child") != b"made by the child")
    assert os.waitpid(child, 0)[1] == 0
    assert spool.get(0, lambda: b"own") == b"own" and spool.get(1, bytes) == b"made by the child"


def test_a_clip_past_the_end_of_a_cut_file_moves_to_good_frames(caplog):
    options = {"options": {"g": "20", "qp": "8"}, "container_options": {"movflags": "faststart"}}
    content = write_video("whole.mp4", numbered_frames(300), rate=25, **options).read_bytes()
    Path("cut.mp4").write_bytes(content[: len(content) * 2 // 3])
    source, piece = footage_of("cut.mp4", frames=4, size=32)
    (pixels,), _ = source.clips([Shot(piece, position=1)])
    numbers = [number_of(picture) for picture in pixels.numpy()]
    assert numbers[0] < 200 and numbers == sorted(numbers) and "cut.mp4: damaged video" in caplog.text


def test_windows_follow_time_and_a_stub_joins_the_last():
    path = write_video("a.mp4", numbered_frames(63), rate=10, options={"qp": "8"})
    clips = list(read_clips(open(path, "rb"), Viewing(2, 10, 1, lambda frame: frame.pixels()), window=2))
    assert [(clip.start, round(clip.end, 3)) for clip in clips] == [(0, 2), (2, 4), (4, 6.3)]
    assert [[number_of(picture) for picture in clip.views[0]] for clip in clips] == [
        [4, 14],
        [24, 34],
        [46, 56],
    ]


def test_an_endless_pipe_without_a_window_stops_short_of_filling_the_disk(monkeypatch, caplog):
    class Endless(io.RawIOBase):
        def read(self, size):
            time.sleep(0.002)
            return bytes(1000)

    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=50_000))
    monkeypatch.setattr("cvtool.media.clips._SECONDS_TO_REMIND", 0)
    with pytest.raises(InputError, match="--window"):
        next(read_clips(Endless(), Viewing(1, 1, 1, lambda frame: frame.pixels())))
    assert "waiting for the pipe to end" in caplog.text


def test_a_video_that_starts_late_has_its_own_length():
    write_video("late.mkv", numbered_frames(20), times=[3600 + number / 10 for number in range(20)])
    assert Video(open("late.mkv", "rb")).measured_seconds() == pytest.approx(2, abs=0.11)


def test_an_interrupted_live_stream_leaves_a_whole_archive():
    output = Output("live.npz", False, False, lambda file: False)
    output.outlasts_signal = True
    with pytest.raises(Stopped), output:
        results = iter([Result(Record(path="-", embedding=[1.0, 2.0]))])
        EmbeddingsWriter(output, {}).write(Source("-", Path("-")), results)
        raise Stopped(2)
    assert np.load("live.npz")["embeddings"].tolist() == [[1, 2]]


def test_a_window_is_drawn_on_its_own_frames_and_damage_keeps_the_good_ones():
    whole = write_video("a.ts", numbered_frames(40), options={"bf": "0"}).read_bytes()
    Path("a.ts").write_bytes(whole[:-100])
    windows = (Result(Record(path="a.ts", start=start, end=start + 1, labels=[])) for start in (1, 3))
    jobs = with_every_frame((job for job in [(Source("a.ts", Path("a.ts")), windows)]), 1, False)
    *drawn, last = next(jobs)[1]
    assert [result.frame.index for result in drawn][:15] == [
        *range(10, 20),
        *range(30, 35),
    ] and last.record.error
