"""`cvtool completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that sets up tab completion.

    \b
    Examples:
      eval "$(cvtool completion bash)"     # in ~/.bashrc
      eval "$(cvtool completion zsh)"      # in ~/.zshrc
      cvtool completion fish | source      # in ~/.config/fish/config.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "cvtool", "_CVTOOL_COMPLETE", f"{shell}_source")
