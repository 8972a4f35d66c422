"""Options that commands share, each declared once. Their values arrive together as `Options`."""

import functools
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any

import click

from cvtool.predict.catalogue import BUILT_IN, DEFAULT_DETECTOR, DEFAULT_MASK_MODEL, DEFAULT_MAX_SKIP

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

OWN_PROCESS = object()
"""Click's context object when the process is the command's own, to fork and to end."""


@dataclass(frozen=True)
class Options:
    """The shared options. Those that a command does not declare keep these values."""

    inputs: tuple[str, ...] = ()
    files_from: str | None = None
    files0_from: str | None = None
    only: str | None = None
    exclude: tuple[str, ...] = ()
    model: str = DEFAULT_DETECTOR
    mask_model: str = DEFAULT_MASK_MODEL
    threshold: float | None = None
    classes: tuple[str, ...] = ()
    size: int | None = None
    iou: float | None = None
    names: str | None = None
    to: str | None = None
    output: str | None = None
    overwrite: bool = False
    resume: bool = False
    shard: str | None = None
    ray: str | None = None
    every: int | None = None
    fps: float | None = None
    window: float | None = None
    tile: int | None = None
    skip_still: bool = False
    max_skip: float | None = None
    track: bool = False
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    batch_size: int | None = None
    quiet: bool = False
    verbose: bool = False


def with_options(*declarations: Decorator) -> Decorator:
    """Declares options, in this order. The command gets `Options`, then its own ones by name."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            shared = {field.name: values.pop(field.name) for field in fields(Options) if field.name in values}
            return command(Options(**shared), **values)

        return together(*declarations)(bundled)

    return decorate


def together(*declarations: Decorator) -> Decorator:
    return lambda command: functools.reduce(
        lambda inner, declare: declare(inner), reversed(declarations), command
    )


class Number(click.FloatRange):
    """Click's range lets NaN and infinity through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def _split_classes(
    context: click.Context, option: click.Parameter, lists: tuple[str, ...]
) -> tuple[str, ...]:
    names = tuple(name.strip() for names in lists for name in names.split(",") if name.strip())
    if lists and not names:
        raise click.BadParameter("name at least one class.")
    return names


def _check_device(context: click.Context, option: click.Parameter, device: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", device):
        raise click.BadParameter(f"{device!r} is not one of auto, cpu, cuda, cuda:N, mps.")
    return device


def _check_shard(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not parts or int(parts[1]) >= int(parts[2]):
        raise click.BadParameter("write it as I/N, with I from 0 to N-1: 0/3, 1/3 or 2/3.")
    return f"{int(parts[1])}/{int(parts[2])}"


def class_choice(help: str) -> Decorator:
    return click.option("--classes", multiple=True, callback=_split_classes, metavar="A,B", help=help)


def model_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in BUILT_IN if name.startswith(start)]


ANY_PATH = click.Path(readable=False, allow_dash=True)
COUNT = click.IntRange(min=1)

inputs = together(
    click.argument("inputs", nargs=-1, type=ANY_PATH, metavar="INPUT..."),
    click.option(
        "--files-from", type=ANY_PATH, metavar="FILE", help="More inputs, one per line; - is standard input."
    ),
    click.option(
        "--files0-from", type=ANY_PATH, metavar="FILE", help="The same, separated by NUL (find -print0)."
    ),
    click.option(
        "--exclude",
        multiple=True,
        metavar="GLOB",
        help="In folders, pass over matching files and subfolders.",
    ),
)
only = click.option(
    "--only", type=click.Choice(["images", "videos"]), help="In folders, take one kind of file."
)
classes = class_choice("Keep these classes only.")
threshold = click.option(
    "--threshold",
    type=Number(0, 1),
    metavar="SCORE",
    help="Lowest score to keep.  [default: the model's own]",
)
size = click.option(
    "--size",
    type=click.IntRange(32, 2048),
    metavar="N",
    help="Short side of the picture that the model sees; smaller is faster.",
)
names = click.option(
    "--names", type=ANY_PATH, metavar="FILE", help="The classes of a Darknet .weights file, one to a line."
)
yolo = together(
    names,
    click.option(
        "--iou",
        type=Number(0, 1),
        metavar="OVERLAP",
        help="YOLOv3 drops a box that overlaps a better one by more.  [default: 0.45]",
    ),
)
mask_model = click.option(
    "--mask-model",
    default=DEFAULT_MASK_MODEL,
    show_default=True,
    shell_complete=model_names,
    metavar="MODEL",
    help="The SAM 2.1 model that turns boxes into masks.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace existing output.")
unattended = together(
    click.option("--resume", is_flag=True, help="Add to the output: do only new, changed and failed inputs."),
    click.option(
        "--shard",
        callback=_check_shard,
        metavar="I/N",
        help="Take a stable share of the inputs; I is from 0.",
    ),
)
frames = together(
    click.option("--every", type=COUNT, metavar="N", help="In videos, take every Nth frame."),
    click.option(
        "--fps", type=Number(0, 1000, min_open=True), metavar="F", help="In videos, take F frames per second."
    ),
)
tile = click.option(
    "--tile",
    type=click.IntRange(min=64),
    metavar="SIZE",
    help="Also look at overlapping tiles of this side, to find small objects in large pictures.",
)
skip_still = together(
    click.option(
        "--skip-still",
        is_flag=True,
        help="In videos, run the model only when the picture has changed enough.",
    ),
    click.option(
        "--max-skip",
        type=Number(0, min_open=True),
        metavar="SECONDS",
        help=f"With --skip-still, the longest time without a run.  [default: {DEFAULT_MAX_SKIP:g}]",
    ),
)
track = click.option("--track", is_flag=True, help="In videos, give each object a track_id that it keeps.")
window = click.option(
    "--window",
    type=Number(0.01),
    metavar="SECONDS",
    help="In videos, one result for each piece of this length.",
)
threads = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    envvar="CVTOOL_THREADS",
    metavar="N",
    help="Cores to use.  [default: all, within the container's quota]",
)


def _device_with(*precisions: str) -> Decorator:
    return together(
        click.option(
            "--device",
            default="auto",
            callback=_check_device,
            envvar="CVTOOL_DEVICE",
            metavar="[auto|cpu|cuda[:N]|mps]",
            help="auto takes a CUDA GPU if there is one.",
        ),
        click.option(
            "--precision",
            type=click.Choice(["auto", "fp32", "bf16", "fp16", *precisions]),
            default="auto",
            envvar="CVTOOL_PRECISION",
            help="auto takes the fastest that keeps accuracy.",
        ),
    )


device, training_device = _device_with("int8"), _device_with()
hardware = together(
    device,
    threads,
    click.option(
        "--batch-size", type=click.IntRange(1, 1024), metavar="N", help="Pictures in the model at once."
    ),
)
at_scale = together(
    unattended,
    click.option("--ray", metavar="ADDRESS", help="Predict on a Ray cluster; local starts a private one."),
)
verbosity = together(
    click.option("-q", "--quiet", is_flag=True, help="No progress or summary; errors still show."),
    click.option(
        "-v", "--verbose", is_flag=True, help="Tell of downloads and give the summary, even off a terminal."
    ),
)


def model(default: str = DEFAULT_DETECTOR) -> Decorator:
    return click.option(
        "-m",
        "--model",
        default=default,
        show_default=True,
        shell_complete=model_names,
        metavar="MODEL",
        help="A built-in name, a folder or weights file, or a Hugging Face id.",
    )


def output(formats: Collection[str]) -> Decorator:
    usual = "table on a terminal, else jsonl" if "table" in formats else "jsonl"
    return together(
        click.option(
            "--to",
            type=click.Choice(list(formats)),
            help=f"Output format.  [default: from the name given to -o, else {usual}]",
        ),
        click.option("-o", "--output", type=ANY_PATH, help="Output file or folder; - is standard output."),
        overwrite,
    )
