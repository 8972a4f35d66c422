"""The real command line, but with a model that starts at once and can be told to go wrong.

It outlines a picture's bright pixels, and logs its work to calls.log. Variables make it misbehave:
DIE_AT=N kills the run at the model's Nth call, DIE_AT_END its child in a data set's last step,
and TOUCH=FILE makes that file grow while it is read.
A file whose name has "crash" or "hang" in it does that to the decoder.
"""

import itertools
import os
import signal
import time

import numpy as np

from cvtool.cli.main import main
from cvtool.formats.datasets.dataset_writer import DatasetWriter
from cvtool.masks import Patch
from cvtool.media import source, watchdog
from cvtool.predict import checkpoint, tasks
from cvtool.records import Object

FIRST_PROCESS = os.getpid()


class BrightPixels:
    classes = {1: "bright", 2: "unused"}
    calls = itertools.count(1)

    def __init__(self, request):
        pass

    def load(self, hardware):
        log("load")

    def predict(self, record, frame):
        pixels = frame.pixels()
        log(f"{ascii(record.path)[1:-1]} {record.frame}")
        if next(self.calls) == int(os.environ.get("DIE_AT", 0)):
            time.sleep(0.05)
            os.kill(FIRST_PROCESS, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        if record.path == os.environ.get("TOUCH"):
            with open(record.path, "ab") as file:
                file.write(b"\0")
        if record.frame == 7 and "segv" in record.path and not os.path.exists("segv.done"):
            open("segv.done", "w").close()
            time.sleep(0.05)
            os.abort()
        record.objects = []
        for rows in (slice(0, len(pixels) // 2), slice(len(pixels) // 2, None)):
            inside = np.zeros(pixels.shape[:2], bool)
            inside[rows] = pixels[rows].mean(2) > 128
            if inside.any():
                mask = Patch(inside).encode(inside.shape)
                box = Patch.decode(mask).float_box
                record.objects.append(Object(label="bright", class_id=1, score=0.9, box=box, mask=mask))
        record.embedding = pixels.mean((0, 1)).tolist()


def log(line):
    with open("calls.log", "a") as file:
        print(line, file=file)


def treacherous_open(self, real=source.Source.open):
    opened = real(self)
    if "crash" in self.path:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "hang" in self.path:
        with watchdog.Watched():
            time.sleep(600)
    return opened


if __name__ == "__main__":
    tasks.detector = tasks.instance_predictor = tasks.embedder = BrightPixels
    checkpoint.HubCheckpoint.checksum = os.environ.get("WEIGHTS", "1")
    source.Source.open, watchdog.PATIENCE = treacherous_open, int(os.environ.get("PATIENCE", 20))
    if "DIE_AT_END" in os.environ:
        DatasetWriter.finish = lambda self: os.kill(os.getpid(), signal.SIGKILL)
    main()
