"""How the commands behave in pipes, on terminals, under signals and around existing files."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cvtool import __version__
from tests.support import COMMAND, cvtool

QUICK = ("--size", "128")


@pytest.fixture(autouse=True)
def _photo(cat):
    Path("in").mkdir()
    cat.save("in/cat.jpg")


@pytest.fixture(scope="module", autouse=True)
def _warm_cache():
    cvtool("models", "pull", "detr-resnet-50")


def imported_by(*arguments):
    log = cvtool(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}


def on_terminal(*arguments, stdout_too=True, **variables):
    """Everything that the command writes to a terminal."""
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=terminal if stdout_too else subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm-256color", "COLUMNS": "120"} | variables,
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0
    return shown.decode()


def waiting_run(*arguments, **options):
    """A run that has been given one name and is waiting for more."""
    process = subprocess.Popen(
        [*COMMAND, "detect", "--files-from", "-", *QUICK, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        **options,
    )
    process.stdin.write(b"in/cat.jpg\n")
    return process


@pytest.mark.parametrize("arguments", [["--help"], ["detect", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(arguments):
    imported = imported_by(*arguments)
    assert "click" in imported and not imported & {"numpy", "av", "torch", "openvino", "PIL"}


def test_a_warm_run_needs_neither_torch_nor_the_hub():
    imported = imported_by("detect", "in", *QUICK)
    assert "openvino" in imported and not imported & {"torch", "transformers", "timm", "huggingface_hub"}


def test_boxes_are_converted_to_text_without_the_libraries_for_pixels():
    Path("a.jsonl").write_text('{"path": "a.jpg", "objects": [{"label": "x", "box": [0, 0, 1, 1]}]}')
    imported = imported_by("convert", "a.jsonl", "--to", "csv")
    assert "msgspec" in imported and not imported & {"numpy", "PIL"}


def test_a_warm_run_opens_no_socket():
    watch = "import sys; sys.addaudithook(lambda name, _: 'socket.' in name and print(name, file=sys.stderr))"
    script = f"{watch}; from cvtool.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "detect", "in", *QUICK], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_version_and_completion():
    assert cvtool("--version").stdout == f"cvtool {__version__}\n".encode()
    assert b"_CVTOOL_COMPLETE" in cvtool("completion", "bash").stdout
    asking = {
        "_CVTOOL_COMPLETE": "bash_complete",
        "COMP_WORDS": "cvtool detect -m detr-resnet-5",
        "COMP_CWORD": "3",
    }
    assert cvtool(env=os.environ | asking).stdout == b"plain,detr-resnet-50\nplain,detr-resnet-50-panoptic\n"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["in", "--threshold", "nan"],
        ["in", "--every", "2", "--fps", "2"],
        ["in", "--device", "tpu"],
        ["-", "-"],
        ["in", "--to", "overlay"],
        ["in", "-o", "x.jpg"],
        ["in", "-o", "out/"],
        ["in/cat.jpg", "-o", "x.avi"],
        ["in/cat.jpg", "--to", "overlay", "-o", "x.avi"],
        ["in", "-m", "detr-resnet50"],
        ["in", "-m", "in/typo"],
        ["in", "-m", "sam2.1-hiera-tiny"],
        ["in", "--classes", ","],
    ],
)
def test_usage_errors_exit_2_and_do_nothing(arguments):
    run = cvtool("detect", *arguments, status=2)
    assert run.stderr and not run.stdout and os.listdir() == ["in"]


def test_a_missing_device_is_one_line():
    run = cvtool("detect", "in", "--device", "cuda:9", status=1)
    assert run.stderr == "cvtool: torch finds no device cuda:9 on this machine; try --device cpu\n"


def test_names_are_processed_as_they_arrive_and_a_closed_pipe_ends_quietly():
    with waiting_run() as process:
        assert json.loads(process.stdout.readline())["path"] == "in/cat.jpg"
        process.stdout.close()
        process.stdin.write(b"in/cat.jpg\n")
        assert (process.wait(60), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_no_half_written_file(number, status):
    Path("out.jsonl").write_text("earlier")
    with waiting_run(
        "-o", "out.jsonl", "--overwrite", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        process.stdin.write(b"missing.jpg\n")
        process.stderr.readline()
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (status, b"")
    assert not list(Path().rglob("*.part")) and Path("out.jsonl").read_text() == "earlier"


def test_a_full_disk_is_one_line():
    assert (
        cvtool("detect", "in", *QUICK, "-o", "/dev/full", status=1).stderr
        == "cvtool: No space left on device\n"
    )


@pytest.mark.parametrize(
    ("arguments", "existing"),
    [
        (["-o", "out.csv"], "out.csv"),
        (["--to", "overlay", "-o", "out"], "out/cat.jpg"),
        (["--to", "crops", "-o", "out"], "out/cat_1_cat.jpg"),
    ],
)
def test_existing_output_is_replaced_only_when_asked(cat, arguments, existing):
    cat.save("in/a-first.jpg")
    cvtool("detect", "in/cat.jpg", "--size", 224, "--threshold", 0.5, *arguments)
    earlier, present = Path(existing).read_bytes(), set(Path().rglob("*"))
    assert "--overwrite" in cvtool("detect", "in", *arguments, status=1).stderr
    assert Path(existing).read_bytes() == earlier and set(Path().rglob("*")) == present
    cvtool("detect", "in", "--size", 256, *arguments, "--overwrite")
    assert Path(existing).read_bytes() != earlier


@pytest.mark.parametrize(
    "arguments",
    [
        ["in/cat.jpg", "-o", "in/cat.jpg"],
        ["in/cat.jpg", "-o", "link.jpg"],
        ["in", "--to", "overlay", "-o", "in"],
        ["in", "--to", "jsonl", "-o", "in/cat.jpg"],
        ["--files-from", "-", "--to", "overlay", "-o", "."],
        ["--files-from", "list", "-o", "list"],
    ],
)
def test_output_never_lands_on_an_input(arguments):
    os.symlink("in/cat.jpg", "link.jpg")
    Path("list").write_text("in/cat.jpg")
    before = Path("in/cat.jpg").read_bytes()
    assert "input" in cvtool("detect", *arguments, "--overwrite", stdin=b"in/cat.jpg", status=1).stderr
    assert Path("in/cat.jpg").read_bytes() == before and Path("list").read_text() == "in/cat.jpg"


def test_a_terminal_gets_a_table_progress_and_a_summary():
    shown = on_terminal("detect", "in", "--size", "256")
    assert " cat " in re.sub(r"\x1b\[[\d;]*m", "", shown) and "pictures/s" in shown and "1 input" in shown
    colours = re.compile(r"\x1b\[[\d;]*3\d[\d;]*m")
    assert colours.search(shown) and not colours.search(
        on_terminal("detect", "in", "--size", "256", NO_COLOR="1")
    )
    assert on_terminal("detect", "in", "-q", *QUICK, stdout_too=False) == ""
