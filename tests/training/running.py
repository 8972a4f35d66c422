"""Training in tests. One thread, as OpenMP's would spin while they wait for a core that is busy."""

import json
import signal
import subprocess
import time
from pathlib import Path
from unittest.mock import Mock

import timm
import torch
from safetensors.torch import load_file

from cvtool.backends.hardware import Hardware
from cvtool.training.finetune import finetune
from cvtool.training.run_folder import RunFolder
from cvtool.training.settings import Settings
from tests.support import COMMAND, cvtool

CPU = Hardware("cpu", "fp32", 1)
_ON_CPU = ("--device", "cpu", "--threads", "1")


def train(task, data, output="run", listener=None, resume=False, overwrite=False, **settings):
    """In this process, which spares the command's start-up. Returns the best scores."""
    with RunFolder(Path(output), resume, overwrite) as folder:
        return finetune(
            data, Settings(task=task, **settings), folder, CPU, time.monotonic(), listener or Mock()
        )


def command(*arguments, **options):
    return cvtool(*arguments, *_ON_CPU, **options)


def interrupted(number, *arguments):
    """The status of a command that gets the signal just after it has printed its first epoch."""
    line = [*COMMAND, *map(str, arguments), *_ON_CPU]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
        return process.wait()


def stopping_after(steps):
    """A listener that sends SIGTERM in that step."""
    listener = Mock()

    def count(*progress):
        if listener.step_done.call_count == steps:
            signal.raise_signal(signal.SIGTERM)

    listener.step_done.side_effect = count
    return listener


def history(run="run"):
    return list(map(json.loads, Path(run, "history.jsonl").read_text().splitlines()))


def assert_same_tensors(first, second, name="state.safetensors"):
    expected, found = load_file(f"{first}/{name}"), load_file(f"{second}/{name}")
    assert expected.keys() == found.keys() and all(expected[key].equal(found[key]) for key in expected)


def save_tiny_encoder(folder="tiny"):
    """With random weights, for runs that need not learn."""
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder
