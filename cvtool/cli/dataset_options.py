"""Options of the commands that read labels."""

import click

from cvtool.cli.options import ANY_PATH, together
from cvtool.formats.registry import READERS


def _parse_renames(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    split = [pair.partition("=")[::2] for pair in pairs]
    if not all(old and new for old, new in split):
        raise click.BadParameter("write it as OLD=NEW.")
    return dict(split)


from_format = click.option(
    "--from",
    "from_format",
    type=click.Choice(list(READERS)),
    help="The data set's format, if its folder holds two.",
)
images = click.option(
    "--images", type=ANY_PATH, metavar="DIR", help="Where the images are, if not with the labels."
)
reading = together(
    from_format,
    click.option("--subset", metavar="PART", help="One part of a split data set: train, val or test."),
    images,
)
rename = click.option(
    "--rename",
    "renames",
    multiple=True,
    callback=_parse_renames,
    metavar="OLD=NEW",
    help="Rename a class; repeat it for more. Classes given one name merge.",
)
