"""`cvtool instances`."""

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.formats.registry import FORMATS


@click.command()
@shared.with_options(
    shared.inputs,
    shared.only,
    shared.model(),
    shared.mask_model,
    click.option(
        "--boxes",
        type=shared.ANY_PATH,
        metavar="FILE",
        help="Take images and boxes from records or a data set; - is standard input.",
    ),
    shared.threshold,
    shared.classes,
    shared.size,
    shared.output(FORMATS),
    shared.frames,
    shared.hardware,
    shared.verbosity,
)
def instances(options: Options, boxes: str | None) -> int:
    """Give each object its own mask.

    A detector finds the objects, and each of its boxes prompts SAM 2.1. So any detector gets masks.

    \b
    Examples:
      cvtool instances photo.jpg -o masks.jpg
      cvtool instances products/ --to cutouts -o cutouts/
      cvtool detect pets/ | jq -c '.objects |= .[:1]' | cvtool instances --boxes -
      cvtool instances --boxes boxes.json --to coco -o masks.json
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import instance_predictor

    return predict(options, plan_run(options, FORMATS), instance_predictor)
