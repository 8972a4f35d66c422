"""The videos that users bring, through the reader that every command shares."""

import os
import socket
import threading
import zlib
from contextlib import contextmanager
from pathlib import Path, PurePath

import av
import numpy as np
import pytest
from PIL import Image

from cvtool.errors import InputError
from cvtool.media.decoding import FrameHeader
from cvtool.media.image_writer import encoded
from cvtool.media.reading import read_frames
from cvtool.media.sampling import Sampling
from cvtool.media.source import Source
from tests.motion.scenes import X265, photo, steady_pan
from tests.support import read_video, write_video

PAN = steady_pan(40, (3, 1))
EVERY_FRAME = Sampling()
GROUPS_OF_TEN = {"g": "10", "sc_threshold": "0"}


def frames_of(path, threads=1):
    return read_frames(Source(str(path), PurePath(Path(path).name)), threads)


def read_damaged(path, threads=1):
    """The frames that come before the error, by time in tenths of a second."""
    good = {}
    with pytest.raises(InputError, match="damaged"):
        for frame in frames_of(path, threads):
            good[round(frame.time * 10)] = frame.pixels()
    return good


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@contextmanager
def fed_pipe(data, hold=None):
    """The name of a pipe that gets `data`, and then stays open until `hold` is set."""

    def feed():
        with open("pipe", "wb") as pipe:
            pipe.write(data)
            pipe.flush()
            if hold:
                hold.wait(20)

    os.mkfifo("pipe")
    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    yield feeder


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_rotation_and_mirror_tags_are_applied(rotation, mirrored):
    stored = np.array(photo("astronaut", (96, 64)))
    path = write_video("a.mp4", [stored] * 3, options={"crf": "5"}, rotation=rotation, mirrored=mirrored)
    # What the ffmpeg program shows: the picture turned anticlockwise, and then mirrored.
    shown = np.rot90(stored, rotation // 90)[:, :: -1 if mirrored else 1]
    for frame in frames_of(path):
        assert frame.size == shown.shape[1::-1]
        assert difference(frame.pixels(), shown) < 5
        assert frame.pixels((32, 16)).shape == (16, 32, 3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_variable_frame_rate_keeps_its_times(suffix):
    times = [0, 0.04, 0.08, 0.5, 0.52, 1.7, 1.75, 3.0]
    path = write_video(f"a.{suffix}", PAN[: len(times)], times=times)
    assert [frame.time for frame in frames_of(path)] == pytest.approx(times, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "codec", "options", "container_options"),
    [
        ("a.ts", "libx264", {}, {}),
        ("a.h264", "libx264", {}, {}),
        ("a.avi", "libx264", {}, {}),
        ("a.flv", "libx264", {}, {}),
        ("a.avi", "mpeg4", {"bf": "2"}, {}),
        ("a.mpg", "mpeg2video", {"bf": "2"}, {}),
        ("no-frame-count.mkv", "libx264", {}, {"live": "1"}),
        ("fragments.mp4", "libx264", GROUPS_OF_TEN, {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_containers_give_every_frame_from_time_zero(name, codec, options, container_options):
    path = write_video(name, PAN, codec, rate=25, options=options, container_options=container_options)
    frames = list(frames_of(path, threads=3))
    assert [frame.index for frame in frames] == list(range(len(PAN)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(PAN)) / 25, abs=1e-3)
    assert difference(frames[-1].pixels(), PAN[-1]) < 15


def test_an_edit_list_hides_the_frames_before_its_start():
    path = write_video("a.mp4", PAN, times=[(n - 5) / 10 for n in range(len(PAN))])
    frames = list(frames_of(path))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(35) / 10)
    assert difference(frames[0].pixels(), PAN[5]) < 8


@pytest.mark.parametrize(("codec", "options"), [("libx264", {}), ("libx265", X265)])
def test_ten_bit_video_looks_like_its_source(codec, options):
    picture = np.array(photo("chelsea", (96, 64)))
    # x265 gives a clip shorter than its reordering delay timestamps that the muxer sometimes refuses.
    path = write_video(
        "a.mp4", [picture] * 6, codec, pixel_format="yuv420p10le", options=options | {"crf": "5"}
    )
    assert difference(next(frames_of(path)).pixels(), picture) < 3


def test_joined_recordings_change_size_and_keep_time():
    parts = [write_video("a.ts", PAN[:10]), write_video("b.ts", [frame[:64, :96] for frame in PAN[:10]])]
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = list(frames_of("joined.ts"))
    assert [frame.size for frame in frames] == [(160, 128)] * 10 + [(96, 64)] * 10
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10)
    assert frames[-1].pixels().shape == (64, 96, 3)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", GROUPS_OF_TEN),
        ("libx264", {"x264-params": "keyint=10:scenecut=0:open-gop=1:b-adapt=0"}),
        ("libx265", {"x265-params": "log-level=none:pools=none:keyint=10:min-keyint=10"}),
        ("mpeg2video", {"g": "10", "b": "2M", "sc_threshold": "1000000000"}),
        ("mpeg4", {"g": "10", "b": "2M", "sc_threshold": "1000000000"}),
    ],
)
def test_a_recording_may_start_between_key_frames(codec, options, threads):
    whole = write_video("whole.ts", PAN, codec, rate=25, options=options)
    Path("late.ts").write_bytes(whole.read_bytes()[packet_spans(whole)[3][0] :])
    frames = list(frames_of("late.ts", threads))
    assert [frame.index for frame in frames] == list(range(30))
    assert frames[0].time == 0
    assert difference(frames[0].pixels(), read_video(whole)[1][10]) == 0


DAMAGEABLE = [
    ("a.mp4", "libx264", {"movflags": "faststart"}),
    ("a.mkv", "libx264", {}),
    ("a.ts", "libx264", {}),
    ("a.avi", "mpeg4", {}),
]


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize(("name", "codec", "container_options"), DAMAGEABLE)
def test_a_truncated_video_gives_its_good_frames_then_an_error(name, codec, container_options, threads):
    path = write_video(
        name, PAN, codec, options={"g": "10", "qmax": "8"}, container_options=container_options
    )
    _, truth = read_video(path)
    start, size = packet_spans(path)[25]
    path.write_bytes(path.read_bytes()[: start + size // 2])
    good = read_damaged(path, threads)
    assert set(range(20)) <= set(good) < set(range(30))
    assert all(difference(pixels, truth[number]) == 0 for number, pixels in good.items())


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("damaged_packet", [10, 11, 15])
@pytest.mark.parametrize(("name", "codec", "container_options"), DAMAGEABLE)
def test_a_corrupted_video_gives_only_good_frames_then_an_error(
    name, codec, container_options, damaged_packet, threads
):
    options = {"g": "10", "qmax": "8", "bf": "2", "b_strategy": "0", "sc_threshold": "0"}
    path = write_video(name, PAN, codec, options=options, container_options=container_options)
    _, truth = read_video(path)
    start, size = packet_spans(path)[damaged_packet]
    data = bytearray(path.read_bytes())
    if name.endswith(".ts"):  # a network loses whole transport packets
        del data[start : start + 188]
    else:
        data[start + size // 3 : start + size] = bytes(size - size // 3)
    path.write_bytes(data)
    good = read_damaged(path, threads)
    assert set(range(7)) <= set(good)
    assert [number for number, pixels in good.items() if difference(pixels, truth[number])] == []


def outcome(path, threads=1, sampling=EVERY_FRAME, skims=False):
    """The chosen frames, and the error."""
    found, wanted = [], sampling.wanted if skims else None
    try:
        for frame in sampling.select(read_frames(Source(str(path), PurePath(path)), threads, wanted=wanted)):
            found.append((frame.index, frame.time, frame.size, zlib.crc32(frame.pixels())))
    except InputError as error:
        found.append(str(error))
    return found


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", GROUPS_OF_TEN),
        ("libx264", GROUPS_OF_TEN | {"bf": "0"}),
        (
            "libx265",
            {"x265-params": "log-level=none:pools=none:keyint=10:min-keyint=10:open-gop=0:lossless=1"},
        ),
    ],
)
@pytest.mark.parametrize("packet", [10, 11, 15])
def test_a_lost_transport_packet_costs_the_rest_of_its_group_and_no_more(codec, options, packet):
    """Decoders notice little of this by themselves, least of all in a key frame."""
    path = write_video("a.ts", steady_pan(30, (3, 1)), codec, options=options | {"qp": "4"})
    whole, true, lost = path.read_bytes(), outcome(path), packet_spans(path)[packet][0] + 188
    path.write_bytes(whole[:lost] + whole[lost + 188 :])
    *good, error = alone = outcome(path)
    assert "frames are lost" in error
    kept = [true.index(next(each for each in true if each[1:] == frame[1:])) for frame in good]
    assert {*range(10), *range(20, 30)} <= set(kept) and 19 not in kept
    assert outcome(path, threads=2) == outcome(path, threads=16) == alone


def test_a_camera_stream_of_pictures_without_lengths_is_whole():
    pictures = [encoded(Image.fromarray(frame), ".jpg", None) for frame in PAN[:3]]
    parts = (b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n" % picture for picture in pictures)
    Path("camera.mjpg").write_bytes(b"".join(parts))
    assert [frame.index for frame in frames_of("camera.mjpg")] == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_title_that_is_not_utf8_does_no_harm(name):
    path = write_video(name, PAN[:3])
    good = outcome(path)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert b"caf\xe9" in path.read_bytes() and outcome(path) == good


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_threads_change_nothing_about_damage_among_b_frames(name):
    path = write_video(name, PAN, options=GROUPS_OF_TEN | {"qmax": "8", "b_strategy": "0"})
    whole, errors = path.read_bytes(), 0
    for start, size in packet_spans(path)[::-3]:
        path.write_bytes(whole[: start + size // 2] + bytes(8) + whole[start + size // 2 + 8 :])
        alone = outcome(path)
        errors += isinstance(alone[-1], str)
        assert outcome(path, threads=2) == outcome(path, threads=16) == alone
    assert errors > 5


def test_threads_give_way_to_one_where_key_frames_are_too_far_apart(monkeypatch):
    monkeypatch.setattr("cvtool.media.threads.MOST_HELD_PACKETS", 20)
    monkeypatch.setattr("cvtool.media.skimming.MOST_HELD_PACKETS", 20)
    path = write_video("a.mp4", PAN, options={"sc_threshold": "0"})
    assert outcome(path, threads=3) == outcome(path)
    assert outcome(path, 3, Sampling(9), skims=True) == outcome(path)[::9]


OPEN_GROUPS = "log-level=none:pools=none:keyint=12:min-keyint=12:b-adapt=0:bframes=4"
SKIMMED = {
    "H.264": ("a.mp4", {"options": GROUPS_OF_TEN}),
    "no B-frames": ("a.ts", {"options": GROUPS_OF_TEN | {"bf": "0"}}),
    "uneven times": ("a.mkv", {"options": GROUPS_OF_TEN, "times": [n / 10 + n % 3 / 30 for n in range(40)]}),
    "edit list": ("a.mp4", {"options": GROUPS_OF_TEN, "times": [(n - 5) / 10 for n in range(40)]}),
    "HEVC": ("a.mp4", {"codec": "libx265", "options": {"x265-params": OPEN_GROUPS}, "rotation": 90}),
    "layers": ("a.ts", {"codec": "libx265", "options": {"x265-params": f"{OPEN_GROUPS}:temporal-layers=3"}}),
}


@pytest.mark.parametrize("kind", SKIMMED)
def test_sparse_frames_are_the_same_for_a_fraction_of_the_decoding(kind, monkeypatch):
    name, settings = SKIMMED[kind]
    path = write_video(name, PAN, **settings)
    if name == "a.ts":  # two recordings, the first of which began between key frames
        path.write_bytes(path.read_bytes()[packet_spans(path)[3][0] :] + path.read_bytes())
    for sampling in (Sampling(2), Sampling(11), Sampling(23), Sampling(fps=3), Sampling(fps=0.45)):
        plain = outcome(path, 1, sampling)
        assert outcome(path, 1, sampling, skims=True) == outcome(path, 3, sampling, skims=True) == plain
    decoded, header_of = [], FrameHeader.of
    monkeypatch.setattr(FrameHeader, "of", lambda frame: decoded.append(1) or header_of(frame))
    outcome(path, 1, Sampling(25), skims=True)
    assert len(decoded) < (35 if name == "a.ts" else 15)


def test_a_stream_stored_without_display_times_is_not_skimmed_by_them():
    with av.open(str(write_video("a.mp4", PAN, options=GROUPS_OF_TEN))) as old, av.open("b.mp4", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(filter(lambda packet: packet.size, old.demux())):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            new.mux(packet)
    assert outcome("b.mp4", 1, Sampling(7), skims=True) == outcome("b.mp4")[::7]


def test_skimming_still_finds_a_cut_off_end_and_damage_in_what_it_decodes():
    path = write_video("a.mp4", PAN, options=GROUPS_OF_TEN, container_options={"movflags": "faststart"})
    whole, spans, (first, second, *_) = path.read_bytes(), packet_spans(path), outcome(path)[::12]
    path.write_bytes(whole[: spans[22][0]])
    *good, error = outcome(path, 2, Sampling(12), skims=True)
    assert good == [first, second] and "cut short" in error
    start, size = spans[20]
    path.write_bytes(whole[: start + size // 3] + bytes(size - size // 3) + whole[start + size :])
    *good, error = outcome(path, 2, Sampling(12), skims=True)
    assert good[:2] == [first, second] and "damaged" in error
    assert all(not 2 <= time < 3 for _, time, *_ in good)


def test_a_file_without_pictures_is_refused():
    with av.open("sound.mp4", "w") as container:
        stream = container.add_stream("aac", 48_000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 48_000
        container.mux(stream.encode(silence) + stream.encode(None))
    with pytest.raises(InputError, match="no video"):
        next(frames_of("sound.mp4"))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "script",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_opens_nothing(name, script):
    write_video("other.ts", PAN[:3])
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("other.ts", f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"):
            Path(name).write_text(script.format(target))
            with pytest.raises(InputError, match="not an image or video"):
                next(frames_of(name))
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("container_options", [{}, {"movflags": "faststart"}])
def test_an_mp4_can_be_piped_wherever_its_index_is(container_options):
    path = write_video("a.mp4", PAN, options={"crf": "1", "g": "1"}, container_options=container_options)
    assert path.stat().st_size > 100_000  # more than FFmpeg can seek within its buffer
    with fed_pipe(path.read_bytes()):
        assert len(list(frames_of("pipe"))) == len(PAN)


@pytest.mark.parametrize("suffix", ["ts", "mkv", "h264"])
def test_a_live_pipe_is_processed_as_it_arrives(suffix):
    data, hold = write_video(f"a.{suffix}", PAN, rate=25).read_bytes(), threading.Event()
    with fed_pipe(data, hold) as feeder:
        frames = frames_of("pipe", threads=8)
        assert [next(frames).index for _ in range(30)] == list(range(30))
        assert feeder.is_alive()
        hold.set()
        assert len(list(frames)) == 10


@pytest.mark.parametrize(
    ("name", "count", "size", "last_time"),
    [  # as ffprobe and ffmpeg give them
        ("av1_face.mp4", 30, (1080, 720), 0.968),
        ("h264_1080p50_bframes.mov", 100, (1920, 1080), 1.98),
        ("h264_1080x720_bframes_face.mp4", 30, (1080, 720), 0.968),
        ("h264_720p_baseline_rotated.mp4", 149, (720, 1280), 4.938),
        ("h264_720p_bunny.mp4", 337, (1280, 720), 13.44),
        ("h264_baseline_cars.mp4", 377, (768, 432), 30.08),
        ("h264_interlaced.h264", 250, (320, 240), 9.96),
        ("h264_main_people.mp4", 1394, (768, 432), 139.3),
        ("hevc_1080p_10bit_editlist.mp4", 77, (1080, 1920), 2.535),
        ("hevc_phone_dolbyvision.mov", 4, (720, 1280), 0.1),
        ("mpeg2_1080p.ts", 58, (1920, 1080), 2.458),
        ("mpeg4_bframes_cars.avi", 75, (768, 432), 5.92),
        ("vp9_bear.webm", 82, (320, 240), 2.703),
        ("vp9_resolution_change_cars.ivf", 500, (640, 360), 19.96),
    ],
)
def test_real_videos(real_data, name, count, size, last_time):
    frames = frames_of(real_data / "video" / name, threads=2)
    first = next(frames)
    assert (first.time, first.size, first.pixels().shape) == (0, size, (size[1], size[0], 3))
    times = [0, *(frame.time for frame in frames)]
    assert (len(times), times[-1]) == (count, pytest.approx(last_time, abs=1e-3))
    assert (np.diff(times) > 0).all()
