"""`cvtool segment`."""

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
    click.option("--panoptic", is_flag=True, help="Keep each object apart instead of merging a class."),
    shared.threshold,
    shared.classes,
    shared.size,
    shared.yolo,
    shared.output(FORMATS),
    shared.frames,
    shared.skip_still,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def segment(options: Options, panoptic: bool) -> int:
    """Give each class one mask. Masks never overlap.

    The default model knows objects: people, cars, dogs and the rest of COCO's 80 classes. It does not
    know sky, road, grass or walls, and leaves such pixels unlabelled.

    \b
    These label whole scenes:
      -m eomt-small, eomt-base, eomt-large      COCO's 133 classes, and objects
      -m upernet-convnext-tiny, -small, -base   ADE20K's 150 classes
      -m detr-resnet-50-panoptic                the same as EoMT, less accurate

    \b
    Examples:
      cvtool segment street.jpg -o classes.jpg
      cvtool segment -m eomt-small street.jpg --classes road,sky-other-merged
      cvtool segment photos/ --to masks -o masks/
      cvtool segment crowd.jpg --panoptic | jq '.segments[] | {label, area}'
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import segmenter

    return predict(options, plan_run(options, FORMATS), lambda request: segmenter(request, panoptic))
