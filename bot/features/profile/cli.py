"""`cardloop memory export` and `cardloop memory merge`."""

from pathlib import Path

import click

from bot.kit.cli import config_option, conversation_option


@click.group()
def memory() -> None:
    """Take what the bot remembers about someone out as Markdown, or bring it in."""


@memory.command()
@config_option
@conversation_option("Whose memory, such as telegram:12345.")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export(config_file: Path | None, address: str, folder: Path) -> None:
    """Write one file for each entry, and MEMORY.md, into a new or empty FOLDER."""
    import asyncio

    from bot.features.profile.cli_work import export_to

    asyncio.run(export_to(config_file, address, folder))


@memory.command()
@config_option
@conversation_option("Whose memory, such as telegram:12345.")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def merge(config_file: Path | None, address: str, path: Path) -> None:
    """Add the entries in PATH, a folder or one file. Names that are already there are skipped."""
    import asyncio

    from bot.features.profile.cli_work import merge_from

    asyncio.run(merge_from(config_file, address, path))


COMMANDS: list[click.Command] = [memory]
