import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import Run, write_video

QUICK = [sys.executable, "-m", "tests.unattended.quick"]


def quick(*arguments, status=0, stdin=b"", limit=None, **variables):
    """Also gives what the model was called for."""
    Path("calls.log").write_text("")
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [*QUICK, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=environment,
        preexec_fn=limit,
        timeout=120,
    )
    run = Run(done.stdout, done.stderr.decode(errors="replace"))
    assert done.returncode == status and "Traceback" not in run.stderr, run.stderr
    run.calls = Path("calls.log").read_text().splitlines()
    return run


def spots(seed, count=2):
    pixels = np.zeros((48, 64, 3), np.uint8)
    for half, (left, width) in enumerate(np.random.default_rng(seed).integers(4, 30, (count, 2))):
        pixels[24 * half + 4 : 24 * half + 20, left : left + width] = 255
    return pixels


def save(name, seed=0, count=2):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(spots(seed, count)).save(name)


def save_video(name, frames=12):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write_video(name, [spots(seed) for seed in range(frames)])


def content(path):
    """Of a file, or of all files below a folder."""
    path = Path(path)
    if path.is_file():
        return path.read_bytes()
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}
