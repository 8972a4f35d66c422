"""Calibrates a finished run on its training data, so that it can predict with `--precision int8`."""

import math
import random
import time

from cvtool.backends.ranges import Ranges, weights_checksum
from cvtool.backends.torch_calibration import recording_ranges
from cvtool.model_spec import RANGES_FILE
from cvtool.models.stages import Trainable
from cvtool.records import Record
from cvtool.training.run_folder import RunFolder
from cvtool.training.validation import Validation

TIME_SHARE = 0.015
"""Of --max-time, set aside for this."""
_MOST_PICTURES = 32


def calibrate(
    model: Trainable, validation: Validation, train: list[Record], folder: RunFolder, deadline: float | None
) -> None:
    """`model` has the weights in `folder`. It stops where a further picture would pass `deadline`."""
    stages = [stage for network in model.networks().values() for stage in network]
    sample, began = random.Random(0).sample(train, min(len(train), _MOST_PICTURES)), time.monotonic()
    with recording_ranges(stages) as layers:
        for done, _ in enumerate(validation.predictions(sample), 1):
            if (now := time.monotonic()) + (now - began) / done > (deadline or math.inf):
                break
    if layers:
        folder.write(RANGES_FILE, Ranges(layers, weights_checksum(folder.path)).to_bytes())
