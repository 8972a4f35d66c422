"""Clips as pre-training would see them, each beside itself with its mask drawn."""

import os
import random
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np
import torch

from cvtool.formats.output import Output
from cvtool.media.video_writer import write_clip
from cvtool.records import Record
from cvtool.training.settings import Settings
from cvtool.training.video.footage import Shot
from cvtool.training.video.pretrain import Pretrain
from cvtool.training.video.reconstruction import veiled
from cvtool.training.video.start import VideoStart
from cvtool.training.video.videos import read_unlabelled

_MOST_CLIPS = 24
_RATE = 6


def write_previews(
    path: str, settings: Settings, folder: str, overwrite: bool, threads: int
) -> Iterator[dict[str, object]]:
    """Yields a line about each file that it writes."""
    spec = VideoStart.of(settings, {}).spec
    data = read_unlabelled(path, settings, threads)
    inputs = {Path(file).resolve() for file in data.videos}
    output = Output(folder, True, overwrite, lambda file: file.resolve() in inputs)
    output.check(())
    output.check_empty()
    task = Pretrain(spec, data, threads)
    pieces = list(dict.fromkeys([*task.pieces, *task.held_out]))
    random.Random(settings.seed or 0).shuffle(pieces)
    one_each = {piece.video: piece for piece in pieces}.values()  # so that a long video crowds out no other
    torch.manual_seed(settings.seed or 0)
    for piece in list(dict.fromkeys([*one_each, *pieces]))[:_MOST_CLIPS]:
        pixels, is_hidden = task.masked(Shot.at_random(piece))
        name = output.claim(PurePath(os.path.basename(piece.video.file)), ".mp4")
        with output.create(name) as file:
            write_clip(file, np.concatenate([pixels.numpy(), veiled(pixels, is_hidden)], 2), _RATE)
        yield {
            "path": Record.about(piece.video.file).path,
            "preview": Record.about(os.path.join(folder, name)).path,
            "hidden": int(is_hidden.sum()),
            "tokens": is_hidden.numel(),
        }
