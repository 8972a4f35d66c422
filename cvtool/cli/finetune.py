"""`cvtool finetune`."""

import re
from typing import Any

import click

from cvtool.cli import dataset_options, training
from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import UsageError


def _check_freeze(context: click.Context, option: click.Parameter, freeze: str | None) -> str | None:
    if freeze is not None and not re.fullmatch(r"auto|none|encoder|[0-9]{1,3}", freeze):
        raise click.BadParameter(f"{freeze!r} is not one of auto, none, encoder, or a number of stages.")
    return freeze


@click.command()
@shared.with_options(
    click.argument(
        "task",
        type=click.Choice(["classify", "detect", "segment", "instances", "panoptic", "action"]),
        metavar="TASK",
    ),
    click.argument("data", type=click.Path()),
    click.option(
        "-o", "--output", type=click.Path(), required=True, metavar="RUN", help="The run folder to write."
    ),
    click.option("-m", "--model", "start", metavar="MODEL", help="What to start from; see above."),
    click.option("--encoder", metavar="NAME", help="Any timm model.  [default: resnet18.a1_in1k]"),
    shared.names,
    dataset_options.from_format,
    dataset_options.images,
    click.option(
        "--freeze",
        callback=_check_freeze,
        metavar="[auto|none|encoder|N]",
        help="The encoder's stages to leave as they are.  [default: auto]",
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
    training.clip_options,
    training.run_options,
)
def finetune(options: Options, data: str, from_format: str | None, **chosen: Any) -> None:
    """Train a model on your labelled images or videos.

    DATA is a data set in any format that `cvtool convert` reads. Standard output gets a JSON line per
    epoch and a last one with the best scores. RUN then works as -m RUN in the task's command.

    \b
    TASK       DATA                      -m (the first is the default), or an earlier RUN
    classify   a folder per class        efficientnet_b0, or any timm model
    detect     boxes or outlines         detr, yolov3, dfine-small, a Hub id, a Darknet .weights file
    segment    class masks or outlines   unet, deeplabv3plus
    instances  id masks or outlines      boundary, colorrl, detr-resnet-50
    panoptic   COCO panoptic labels      detr-resnet-50, detr-resnet-50-panoptic
    action     videos by class, or lists videomae-small, -tiny, -base, a RUN of mgm-pretrain

    \b
    Examples:
      cvtool finetune classify pets/ -o runs/pets && cvtool classify -m runs/pets new/
      cvtool finetune detect labelled/ -m yolov3 -o runs/parts && cvtool detect -m runs/parts new/
      cvtool finetune segment streets/ -m deeplabv3plus --max-time 600 -o runs/streets
      cvtool finetune instances cells/ -o runs/cells --resume
    """
    if chosen["task"] != "action" and (chosen["frames"] or chosen["stride"]):
        raise UsageError("--frames and --stride are for the task action")
    if options.names and not (chosen["start"] or "").lower().endswith(".weights"):
        raise UsageError("--names goes with -m FILE.weights; the new model's classes are those of DATA")
    training.train(options, data, format=from_format, **chosen)
