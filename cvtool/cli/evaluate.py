"""`cvtool eval`."""

import click

from cvtool.cli import dataset_options
from cvtool.cli import options as shared
from cvtool.cli.messages import complain
from cvtool.cli.options import Options
from cvtool.errors import UsageError


@click.command("eval")
@shared.with_options(
    click.argument("inputs", nargs=-1, type=shared.ANY_PATH, metavar="[PREDICTIONS] TRUTH"),
    click.option(
        "-m",
        "--model",
        "scored_model",
        shell_complete=shared.model_names,
        metavar="MODEL",
        help="Run this model on the truth's images, in place of PREDICTIONS.",
    ),
    shared.size,
    shared.tile,
    shared.yolo,
    dataset_options.reading,
    shared.classes,
    dataset_options.rename,
    click.option("--report", type=shared.ANY_PATH, metavar="FILE.html", help="Also write a page of charts."),
    shared.overwrite,
    shared.hardware,
    shared.verbosity,
)
def evaluate(
    options: Options,
    scored_model: str | None,
    from_format: str | None,
    subset: str | None,
    images: str | None,
    renames: dict[str, str],
    report: str | None,
) -> int:
    """Score predictions against the truth.

    Either side is JSON lines (- for standard input) or a data set. Prints one JSON object, or a table on
    a terminal. --from, --subset, --images and --classes apply to the truth, --rename to the predictions.

    \b
    Examples:
      cvtool eval -m runs/cells cells/ --subset test --report report.html
      cvtool detect val/ --threshold 0 | cvtool eval - instances_val.json | jq .box_ap
      cvtool eval results.json instances_val.json
    """
    if len(options.inputs) != (1 if scored_model else 2):
        raise UsageError("give PREDICTIONS and TRUTH, or -m MODEL and TRUTH")
    if options.inputs.count("-") > 1:
        raise UsageError("standard input can be read only once; save one side to a file")
    if (options.size or options.tile or options.iou is not None) and not scored_model:
        raise UsageError("--size, --tile and --iou go with -m; PREDICTIONS have been made already")
    from cvtool.cli import scoring
    from cvtool.cli.labelled import edit_labels, open_labels

    page = scoring.report_output(report, options) if report else None
    truth = open_labels(options.inputs[-1], from_format, subset, images, clip=False)
    truth.records = list(truth.records)
    parts = {record.part for record in truth.records}
    held_out = [part for part in ("test", "val") if part in parts]
    if scored_model and "train" in parts and held_out and not subset:
        complain(f"the training images are scored too; --subset {held_out[0]} leaves them out")
    if scored_model:
        predictions, status = scoring.run_model(options, scored_model, truth)
    else:
        predictions, status = open_labels(options.inputs[0], about=truth, clip=False), 0
    edit_labels(predictions, None, (), renames)
    scoring.score(predictions, truth, options.classes, page)
    return status
