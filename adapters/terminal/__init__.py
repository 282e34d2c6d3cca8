"""`cardloop chat`. Every run of `cardloop` imports this, so the rest is imported only when the command runs."""

from pathlib import Path

import click

from bot.kit.cli import config_option


@click.command()
@config_option
@click.option("-m", "--message", metavar="TEXT", help="Print the answer to TEXT and exit. With -, read it from stdin.")
def chat(config_file: Path | None, message: str | None) -> None:
    """Chat in the terminal, with the running bot if there is one. Piped input is sent one line at a time."""
    from adapters.terminal.launch import launch

    launch(config_file, message)
