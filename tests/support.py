"""Running the real command, and making videos to run it on."""

import json
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

COMMAND = [sys.executable, "-m", "cvtool"]


@dataclass
class Run:
    stdout: bytes
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def cvtool(*arguments, status=0, stdin=b"", **options):
    """Runs the command, and checks its exit status and that it showed no traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, timeout=600, **options
    )
    stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, stderr
    assert "Traceback" not in stderr
    return Run(done.stdout, stderr)


def write_video(
    path,
    frames,
    codec="libx264",
    *,
    rate=10,
    times=None,
    options=None,
    pixel_format="yuv420p",
    rotation=0,
    mirrored=False,
    sound=None,
    container=None,
    container_options=None,
):
    """Encodes RGB arrays. `times` are in seconds, `rotation` is anticlockwise, `sound` names a codec."""
    frames = [np.ascontiguousarray(frame) for frame in frames]
    with av.open(str(path), "w", format=container, container_options=container_options or {}) as output:
        stream = output.add_stream(codec, rate, options or {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if sound:
            _add_tone(output, sound, times[-1] if times else len(frames) / rate)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = round(times[index] * 1000) if times else index
            frame.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return Path(path)


def _add_tone(output, codec, seconds, rate=48_000):
    stream = output.add_stream(codec, rate, layout="mono")
    wave = 0.5 * np.sin(np.arange(int(seconds * rate)) * 2 * np.pi * 440 / rate)
    for start in range(0, len(wave), 960):
        tone = av.AudioFrame.from_ndarray(wave[None, start : start + 960].astype(np.float32), "flt", "mono")
        tone.sample_rate, tone.pts = rate, start
        output.mux(stream.encode(tone))
    output.mux(stream.encode(None))


def read_video(path, pixel_format="rgb24"):
    """Times and stored pixels, through PyAV alone."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return [frame.time for frame in frames], [frame.to_ndarray(format=pixel_format) for frame in frames]


def sound_seconds(path):
    with av.open(str(path)) as container:
        return sum(samples.samples / samples.sample_rate for samples in container.decode(audio=0))


def save_random_detr(folder, backbone="resnet18", dilation=False, labels=("ant", "bee"), masks=False):
    """A small DETR with random weights and batch-norm statistics, saved by transformers itself."""
    import torch
    import transformers

    torch.manual_seed(0)
    resnet = transformers.TimmBackboneConfig(
        backbone=backbone, out_indices=[1, 2, 3, 4], output_stride=16 if dilation else None
    )
    config = transformers.DetrConfig(
        backbone_config=resnet,
        dilation=dilation,
        d_model=128 if masks else 32,
        encoder_layers=2,
        decoder_layers=2,
        num_queries=7,
        encoder_ffn_dim=48,
        decoder_ffn_dim=48,
        init_std=0.2,
        id2label=dict(enumerate(labels)),
    )
    model = (transformers.DetrForSegmentation if masks else transformers.DetrForObjectDetection)(config)
    for name, tensor in getattr(model, "detr", model).model.backbone.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(
                *((0.3, 0.6) if name.endswith("weight") else (0.9, 1.5) if "var" in name else (-0.2, 0.2))
            )
    model.save_pretrained(folder)
    return Path(folder)


def decoded(mask):
    """A record's mask as booleans, through pycocotools."""
    from pycocotools.mask import decode

    return decode(mask).astype(bool)
