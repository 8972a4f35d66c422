"""Writes commands.md from each command's --help."""

from collections.abc import Iterator
from pathlib import Path

import click

from cvtool.cli.main import cvtool

PAGE = Path(__file__).with_name("commands.md")


def sections(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for own_name, subcommand in getattr(command, "commands", {}).items():
        yield from sections(subcommand, own_name, context)


def reference() -> str:
    head = "# Command reference\n\nMade from `--help` by `make reference`.\n"
    return "\n".join([head, *sections(cvtool, "cvtool")])


if __name__ == "__main__":
    PAGE.write_text(reference())
