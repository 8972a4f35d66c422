"""`cvtool models`."""

import sys

import click

from cvtool.cli import options as shared
from cvtool.cli.export import export
from cvtool.cli.messages import complain
from cvtool.cli.options import Options
from cvtool.formats.text import printable

_models = click.argument(
    "wanted", nargs=-1, required=True, metavar="MODEL...", shell_complete=shared.model_names
)
_to = click.option(
    "--to", type=click.Choice(["table", "jsonl"]), help="[default: table on a terminal, else jsonl]"
)


@click.group(commands=[export], invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """List, inspect, download, export and remove models.

    Models are kept in the folder that CVTOOL_CACHE names, or else in your cache folder.

    \b
    Examples:
      cvtool models
      cvtool models show detr-resnet-50
      cvtool models pull detr-resnet-50      # before going offline
    """
    if context.invoked_subcommand is None:
        context.invoke(list_models)


@models.command("list")
@_to
def list_models(to: str | None) -> None:
    """List the built-in and downloaded models."""
    import msgspec
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from cvtool.predict import inventory

    descriptions = inventory.known_models()
    if not _wants_table(to):
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(descriptions))
        return
    table = Table(
        Column("model", no_wrap=True),
        "task",
        "classes",
        "licence",
        "state",
        "on disk",
        box=None,
        pad_edge=False,
    )
    for model in descriptions:
        size = decimal(model.cache_bytes) if model.cache_bytes else ""
        licence = model.licence + " (non-commercial)" * model.non_commercial
        table.add_row(model.name, model.task, str(len(model.classes) or ""), licence, model.state, size)
    Console(markup=False).print(table)


@models.command()
@click.argument("name", metavar="MODEL", shell_complete=shared.model_names)
@_to
def show(name: str, to: str | None) -> None:
    """Show a model's licence, published accuracy, classes and place in the cache."""
    import msgspec
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from cvtool.cli.progress import watch_slow_steps
    from cvtool.predict import inventory
    from cvtool.predict.checkpoint import find_checkpoint

    watch_slow_steps(Options())
    model = inventory.describe(find_checkpoint(name))
    if not _wants_table(to):
        sys.stdout.buffer.write(msgspec.json.encode(model) + b"\n")
        return
    facts = msgspec.to_builtins(model) | {"classes": ", ".join(model.classes.values()) or "none listed"}
    if facts.pop("non_commercial", False):
        facts["licence"] += ": NON-COMMERCIAL use only"
    facts["cache"] += f" ({decimal(facts.pop('cache_bytes'))})"
    table = Table(Column(style="bold"), Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
    for fact, value in facts.items():
        table.add_row(fact.replace("_", " "), printable(str(value)))
    Console(markup=False, emoji=False).print(table)


@models.command()
@shared.with_options(_models, shared.names, shared.device, shared.verbosity)
def pull(options: Options, wanted: tuple[str, ...]) -> None:
    """Download and compile models now, so that later runs need no network."""
    from cvtool.backends.hardware import Hardware
    from cvtool.cli.progress import watch_slow_steps
    from cvtool.predict import inventory
    from cvtool.predict.checkpoint import find_checkpoint

    watch_slow_steps(options)
    for checkpoint in list(map(find_checkpoint, wanted)):
        inventory.pull(checkpoint, Hardware.choose(options.device, options.precision), options.names)


@models.command()
@_models
def remove(wanted: tuple[str, ...]) -> None:
    """Delete models from the cache. A folder of your own is left as it is."""
    from rich.filesize import decimal

    from cvtool.predict import inventory
    from cvtool.predict.checkpoint import find_checkpoint

    for checkpoint in list(map(find_checkpoint, wanted)):
        freed = inventory.remove(checkpoint)
        if sys.stderr.isatty():
            complain(
                f"{checkpoint.name}: {decimal(freed)} freed"
                if freed
                else f"{checkpoint.name} was not in the cache"
            )


def _wants_table(to: str | None) -> bool:
    return to == "table" if to else sys.stdout.isatty()
