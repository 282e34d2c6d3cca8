"""`cardloop import` and `cardloop export`."""

from pathlib import Path
from typing import IO

import click

from bot.kit.cli import config_option, conversation_option


@click.command("import")
@config_option
@click.argument("file", type=click.File("rb"))
@conversation_option("Whose history, such as telegram:12345.")
@click.option("--chat", metavar="ID|NAME", help="Which chat, if FILE is a whole Telegram account's export.")
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"], case_sensitive=False), help="How to read a date like 01/02/2024."
)
def import_(config_file: Path | None, file: IO[bytes], address: str, chat: str | None, date_order: str | None) -> None:
    """Add history from JSON Lines, Telegram Desktop's result.json or an export. Repeating it adds nothing."""
    import asyncio

    from bot.builtin.transfer.importing import import_file

    asyncio.run(import_file(config_file, file, address, chat, date_order))


@click.command()
@config_option
@conversation_option("Whose history, such as telegram:12345.")
def export(config_file: Path | None, address: str) -> None:
    """Print a conversation's history as JSON Lines."""
    import asyncio

    from bot.builtin.transfer.export import print_history

    asyncio.run(print_history(config_file, address))


COMMANDS: list[click.Command] = [import_, export]
