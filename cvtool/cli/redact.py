"""`cvtool redact`."""

from dataclasses import replace

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.formats.registry import FORMATS
from cvtool.predict.catalogue import REDACTION_THRESHOLD

_COPIES = {"redact": replace(FORMATS["overlay"], writer="cvtool.formats.pictures.redaction:RedactionWriter")}


@click.command()
@shared.with_options(
    shared.inputs,
    shared.only,
    click.option(
        "-o",
        "--output",
        type=shared.ANY_PATH,
        required=True,
        help="A folder; or, for one input, a file or - .",
    ),
    shared.overwrite,
    click.option(
        "--style",
        type=click.Choice(["blur", "fill"]),
        default="blur",
        show_default=True,
        help="fill paints black.",
    ),
    click.option(
        "--shape",
        type=click.Choice(["mask", "box"]),
        default="mask",
        show_default=True,
        help="box hides more, and is faster.",
    ),
    shared.model(),
    shared.mask_model,
    click.option(
        "--threshold",
        type=shared.Number(0, 1),
        metavar="SCORE",
        help=f"Lowest score to hide.  [default: {REDACTION_THRESHOLD}, or half of a run's own if less]",
    ),
    shared.class_choice("Hide these classes.  [default: person; all, if the model knows no person]"),
    shared.size,
    shared.yolo,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def redact(options: Options, style: str, shape: str) -> int:
    """Write copies with people, or other classes, hidden.

    Every frame is examined, and metadata such as GPS positions and thumbnails is dropped. Sound is kept.
    An input that fails is not written. No detector finds everybody: look at a copy before you publish it.

    \b
    Examples:
      cvtool redact street.mp4 -o public.mp4
      cvtool redact photos/ -o public/ --classes person,car --style fill
      cvtool redact dashcam/ -o public/ --shape box
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import redaction_predictor

    plan = plan_run(replace(options, to="redact"), _COPIES)
    return predict(
        options, plan, lambda request: redaction_predictor(request, shape == "mask"), style=style, shape=shape
    )
