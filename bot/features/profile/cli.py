"""`cardloop memory export` and `cardloop memory merge`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from bot import CardloopError
from bot.kit.cli import checked_address, config_option, conversation_option, open_data

if TYPE_CHECKING:
    from bot import Conversation, Tx

T = TypeVar("T")


@click.group()
def memory() -> None:
    """Take what the bot remembers about someone out as Markdown, or bring it in."""


@memory.command()
@config_option
@conversation_option("Whose memory, such as telegram:12345.")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export(config_file: Path | None, address: str, folder: Path) -> None:
    """Write one file for each entry, and MEMORY.md, into a new or empty FOLDER."""
    from bot.features.profile import markdown, store

    memories = _transact(config_file, address, store.visible)
    markdown.write(memories, folder)
    click.echo(f"Exported {len(memories)} to {folder}.")


@memory.command()
@config_option
@conversation_option("Whose memory, such as telegram:12345.")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def merge(config_file: Path | None, address: str, path: Path) -> None:
    """Add the entries in PATH, a folder or one file. Names that are already there are skipped."""
    from bot.features.profile import markdown

    try:
        memories = markdown.read(path)
    except OSError as error:
        raise CardloopError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    skipped = _transact(config_file, address, partial(markdown.merge, memories=memories), writes=True)
    for name, why in skipped:
        click.echo(f"Skipped {name}: {why}.")
    click.echo(f"Merged {len(memories) - len(skipped)}; skipped {len(skipped)}.")


def _transact(
    config_file: Path | None, address: str, work: "Callable[[Tx, Conversation], T]", writes: bool = False
) -> T:
    """Run `work` on a conversation. It must exist, since an address does not say whether it is a group's."""
    import asyncio

    def unit(tx: "Tx") -> T:
        if conversation := tx.find_conversation(checked_address(address)):
            return work(tx, conversation)
        raise CardloopError(f"There is no conversation {address}. Send the bot /whoami there, which shows its address.")

    async def run() -> T:
        async with open_data(config_file) as (_, store):
            return await (store.write if writes else store.read)(unit)

    return asyncio.run(run())


COMMANDS: list[click.Command] = [memory]
