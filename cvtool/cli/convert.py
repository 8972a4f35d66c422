"""`cvtool convert`."""

import re

import click

from cvtool.cli import dataset_options
from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import UsageError
from cvtool.formats.registry import FORMATS


def _parse_split(
    context: click.Context, option: click.Parameter, text: str | None
) -> dict[str, float] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d*\.?\d+(/\d*\.?\d+){1,2}", text) or not any(map(float, text.split("/"))):
        raise click.BadParameter("write it as 80/20 or 80/10/10.")
    return dict(zip(("train", "val", "test"), map(float, text.split("/")), strict=False))


@click.command()
@shared.with_options(
    click.argument("sources", nargs=-1, required=True, type=shared.ANY_PATH, metavar="SOURCE..."),
    shared.output(FORMATS),
    dataset_options.reading,
    click.option("--threshold", type=shared.Number(0, 1), metavar="SCORE", help="Lowest score to keep."),
    shared.classes,
    dataset_options.rename,
    click.option(
        "--split", callback=_parse_split, metavar="80/10/10", help="Split into train, val and perhaps test."
    ),
    click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Picks the split."),
    shared.threads,
    shared.verbosity,
)
def convert(
    options: Options,
    sources: tuple[str, ...],
    from_format: str | None,
    subset: str | None,
    images: str | None,
    renames: dict[str, str],
    split: dict[str, float] | None,
    seed: int,
) -> int:
    """Turn records or a data set into another format.

    SOURCE is a data set's file or folder, JSON lines, or - for JSON lines on standard input. Whatever the
    new format cannot hold is counted on standard error. Several sources, such as shards, are merged.

    \b
    Examples:
      cvtool convert instances.json --to yolo --split 80/10/10 -o yolo/
      cvtool convert voc/ --subset test --rename RBC=red --to coco -o test.json
      cvtool convert labels/ --images photos/ --to overlay -o check/
      cvtool convert shard-*.jsonl -o all.jsonl
      cvtool detect raw/ | cvtool convert - --classes dog --to label-studio -o tasks.json
    """
    from cvtool.cli.converting import write_converted
    from cvtool.cli.labelled import edit_labels, open_labels
    from cvtool.formats.datasets.merging import merged

    if sources.count("-") > 1:
        raise UsageError("standard input can be read only once; give - once, and the rest as files")
    dataset = merged([open_labels(source, from_format, subset, images) for source in sources])
    edit_labels(dataset, options.threshold, options.classes, renames)
    return write_converted(options, dataset, sources, images, split, seed)
