"""`cvtool finetune`."""

import os
import re
import time
from pathlib import Path
from typing import Any

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.formats.registry import READERS


def _check_freeze(context: click.Context, option: click.Parameter, freeze: str | None) -> str | None:
    if freeze is not None and not re.fullmatch(r"auto|none|encoder|[0-9]{1,3}", freeze):
        raise click.BadParameter(f"{freeze!r} is not one of auto, none, encoder, or a number of stages.")
    return freeze


@click.command()
@shared.with_options(
    click.argument("task", type=click.Choice(["classify", "segment", "instances"])),
    click.argument("data", type=click.Path()),
    click.option(
        "-o", "--output", type=click.Path(), required=True, metavar="RUN", help="The run folder to write."
    ),
    click.option("-m", "--model", "start", metavar="MODEL", help="What to start from; see above."),
    click.option("--encoder", metavar="NAME", help="Any timm model.  [default: resnet18.a1_in1k]"),
    click.option(
        "--from", "format", type=click.Choice(list(READERS)), help="DATA's format, if it holds two."
    ),
    click.option(
        "--val", type=click.Path(), help="Validation data.  [default: DATA's own, or a fifth of it]"
    ),
    click.option("--epochs", type=shared.COUNT, metavar="N", help="[default: from the size of the data]"),
    click.option(
        "--max-time",
        type=shared.Number(0, min_open=True),
        metavar="SECONDS",
        help="End the command by then, with the schedule fitted to it.",
    ),
    click.option(
        "--freeze",
        callback=_check_freeze,
        metavar="[auto|none|encoder|N]",
        help="The encoder's stages to leave as they are.  [default: auto]",
    ),
    click.option(
        "--batch-size",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Examples per step; a large batch is accumulated in parts.",
    ),
    click.option(
        "--lr",
        type=shared.Number(0, min_open=True),
        metavar="RATE",
        help="Peak learning rate of the new layers.",
    ),
    click.option(
        "--rule",
        type=click.Choice(["exact", "actor-critic"]),
        help="How colorrl learns from its rewards.  [default: exact]",
    ),
    click.option(
        "--steps",
        type=click.IntRange(2, 8),
        metavar="T",
        help="colorrl's colouring steps, of which the first finds the foreground.  [default: 5]",
    ),
    shared.size,
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="[default: 0]"),
    click.option("--resume", is_flag=True, help="Continue the run in RUN, if there is one."),
    shared.overwrite,
    shared.device,
    shared.threads,
    shared.verbosity,
)
def finetune(
    options: Options, data: str, start: str | None, val: str | None, resume: bool, **chosen: Any
) -> None:
    """Train a model on your labelled images.

    DATA is a data set in any format that `cvtool convert` reads. Standard output gets a JSON line per
    epoch and a last one with the best scores. RUN then works as -m RUN in the task's command.

    \b
    TASK       DATA                      -m (the first is the default), or an earlier RUN
    classify   a folder per class        efficientnet_b0, or any timm model
    segment    class masks or outlines   unet, deeplabv3plus
    instances  id masks or outlines      boundary, colorrl

    \b
    Examples:
      cvtool finetune classify pets/ -o runs/pets && cvtool classify -m runs/pets new/
      cvtool finetune segment streets/ -m deeplabv3plus --max-time 600 -o runs/streets
      cvtool finetune instances cells/ -o runs/cells --resume
    """
    began = time.monotonic()
    from cvtool.backends.hardware import Hardware
    from cvtool.cli.training_progress import TrainingProgress
    from cvtool.training.finetune import finetune as run
    from cvtool.training.run_folder import RunFolder
    from cvtool.training.settings import Settings

    assert options.output is not None
    chosen |= {
        "val": val and os.path.abspath(val),
        "precision": None if options.precision == "auto" else options.precision,
    }
    settings = Settings(model=start, size=options.size, batch_size=options.batch_size, **chosen)
    hardware = Hardware.choose(options.device, options.precision, options.threads)
    with (
        RunFolder(Path(options.output), resume, options.overwrite) as folder,
        TrainingProgress(options) as progress,
    ):
        best = run(data, settings, folder, hardware, began, progress)
        progress.epoch_done(best)
    progress.note(f"done in {time.monotonic() - began:.0f} s; see {folder.path / 'report.html'}")
