"""`cvtool instances`."""

from collections.abc import Collection

import click
from click.core import ParameterSource

from cvtool.cli import dataset_options
from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import UsageError
from cvtool.formats.registry import FORMATS

_DETECTOR_OPTIONS = (
    "inputs",
    "files_from",
    "files0_from",
    "exclude",
    "only",
    "model",
    "size",
    "tile",
    "iou",
    "names",
    "every",
    "fps",
    "skip_still",
    "max_skip",
    "track",
    "ray",
)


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
    dataset_options.reading,
    shared.threshold,
    shared.classes,
    shared.size,
    shared.tile,
    shared.yolo,
    shared.output(FORMATS),
    shared.frames,
    shared.skip_still,
    shared.track,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def instances(
    options: Options, boxes: str | None, from_format: str | None, subset: str | None, images: str | None
) -> int:
    """Give each object its own mask.

    A detector finds the objects, and each of its boxes prompts SAM 2.1. So any detector gets masks.
    A model with masks of its own, such as rf-detr-seg-small or a `finetune instances` run, needs no SAM.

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

    if boxes is not None:
        _refuse(
            _DETECTOR_OPTIONS, "--boxes names the images and replaces the detector, so {} cannot go with it"
        )
        from cvtool.cli.given_boxes import add_masks

        return add_masks(options, boxes, from_format, subset, images)
    _refuse(("from_format", "subset", "images"), "{} goes with --boxes")
    return predict(options, plan_run(options, FORMATS), instance_predictor)


def _refuse(names: Collection[str], message: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise UsageError(message.format(option.metavar if option.name == "inputs" else option.opts[-1]))
