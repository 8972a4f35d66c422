"""Real runs on two ranks, over loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from cvtool.backends.hardware import Hardware
from cvtool.errors import UsageError
from cvtool.training.launch import Launch
from tests.training import running
from tests.video.samples import save_videomae, sliding_clips

EPOCHS = 12


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", port]
    return subprocess.Popen(
        list(map(str, [*launcher, "-m", "cvtool", *arguments, "--device", "cpu", "--threads", 1])),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def alone(output):
    running.train(
        "action", "clips", output, resume=True, model="mae", epochs=EPOCHS, batch_size=3, precision="fp32"
    )
    return running.history(output), load_file(f"{output}/state.safetensors")


def test_two_ranks_stopped_and_resumed_as_one_end_where_one_process_does():
    sliding_clips("clips", (("train", 3), ("val", 2))), save_videomae("mae")
    options = ["-m", "mae", "--epochs", EPOCHS, "--batch-size", 3, "--precision", "fp32"]
    with torchrun("finetune", "action", "clips", "-o", "run", *options) as process:
        printed = [process.stdout.readline(), process.stdout.readline()]
        process.send_signal(signal.SIGTERM)
        messages = process.communicate(timeout=120)[1]
    assert [json.loads(line)["epoch"] for line in printed] == [1, 2]
    assert messages.count("on 2 cpu ranks") == messages.count("stopped and saved") == 1, messages

    (history, tensors), (expected_history, expected) = alone("run"), alone("whole")
    for name in ("loss", "accuracy"):
        assert [line[name] for line in history] == pytest.approx(
            [each[name] for each in expected_history], abs=1e-3
        )
    assert tensors["model/head.weight"].allclose(expected["model/head.weight"], atol=1e-4)


def test_local_ranks_share_the_cores_and_take_a_gpu_each():
    launch = Launch(rank=5, count=8, local_rank=1, local_count=4)
    assert launch.share_of(Hardware("cuda", "auto", 16), None) == Hardware("cuda:1", "auto", 4)
    assert launch.share_of(Hardware("cpu", "auto", 2), None).threads == 1
    assert launch.share_of(Hardware("cpu", "auto", 3), 3).threads == 3
    with pytest.raises(UsageError, match="CUDA_VISIBLE_DEVICES"):
        launch.share_of(Hardware("cuda:2", "auto", 16), None)
