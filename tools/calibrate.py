"""Makes the calibration ranges that ship for a built-in model; see docs/int8.md.

python tools/calibrate.py detr-resnet-50 PHOTOS/*.jpg
"""

import sys
from pathlib import Path

import torch

from cvtool.backends.ranges import Ranges, weights_checksum
from cvtool.backends.torch_calibration import recording_ranges
from cvtool.backends.torch_network import run_stages
from cvtool.media.image import read_image
from cvtool.models.detr.checkpoint import load_detr
from cvtool.models.sam.checkpoint import load_image_encoder
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.detector import SHORT_SIDE, fitted_size


def calibrate(name: str, photos: list[str]) -> Path:
    checkpoint = find_checkpoint(name)
    folder, square = checkpoint.folder(), None
    if checkpoint.task == "masks":
        encoder = load_image_encoder(folder)
        stages, square = encoder.stages, tuple(encoder.example_inputs[0].shape[1:3])
    else:
        stages = load_detr(folder).to(memory_format=torch.channels_last).stages()
    with recording_ranges(stages) as layers:
        for photo in photos:
            frame = next(read_image(open(photo, "rb")))
            pixels = frame.pixels(square or fitted_size(frame.size, SHORT_SIDE))
            run_stages(stages, torch.bfloat16, [torch.from_numpy(pixels)[None]])
    checkpoint.ranges_file.write_bytes(Ranges(layers, weights_checksum(folder), is_default=True).to_bytes())
    return checkpoint.ranges_file


if __name__ == "__main__":
    print(calibrate(sys.argv[1], sys.argv[2:]))
