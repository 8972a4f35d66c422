"""`cvtool classify`."""

from dataclasses import replace

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.formats.registry import FORMATS
from cvtool.predict.catalogue import DEFAULT_CLASSIFIER

_FORMATS = {name: FORMATS[name] for name in ("jsonl", "csv", "table", "paths", "paths0", "overlay")}


@click.command()
@shared.with_options(
    shared.inputs,
    shared.only,
    shared.model(DEFAULT_CLASSIFIER),
    click.option(
        "--top",
        type=shared.COUNT,
        metavar="N",
        help="Keep the N likeliest classes.  [default: 5; 1 with --classes]",
    ),
    shared.threshold,
    shared.classes,
    shared.size,
    shared.output(_FORMATS),
    shared.window,
    shared.frames,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def classify(options: Options, top: int | None) -> int:
    """Say what each picture or clip shows.

    The default model knows ImageNet's 1,000 classes. -m takes any timm model, a transformers classifier
    such as google/vit-base-patch16-224, or a run of `cvtool finetune classify`. A run of
    `cvtool finetune action`, or a VideoMAE classifier, labels each video as a whole.

    \b
    Examples:
      cvtool classify photo.jpg
      cvtool classify -m efficientnet_b5 photos/ --top 1 -o labels.csv
      cvtool classify -m runs/parts line/ --classes faulty --to paths
      cvtool classify -m runs/action match.mp4 --window 2
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import classifier

    return predict(
        options, plan_run(options, _FORMATS), lambda request: classifier(replace(request, top=top))
    )
