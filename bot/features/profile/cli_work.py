"""The work of `cardloop memory`."""

from pathlib import Path

import click

from bot import CardloopError, Conversation, Store
from bot.features.profile import markdown
from bot.features.profile import store as profiles
from bot.kit.cli import checked_address, open_data
from bot.store import conversations


async def export_to(config_file: Path | None, address: str, folder: Path) -> None:
    async with open_data(config_file) as (_, store):
        memories = await store.read(profiles.visible, await _find(store, address))
    markdown.write(memories, folder)
    click.echo(f"Exported {len(memories)} to {folder}.")


async def merge_from(config_file: Path | None, address: str, path: Path) -> None:
    try:
        memories = markdown.read(path)
    except OSError as error:
        raise CardloopError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    async with open_data(config_file) as (_, store):
        skipped = await store.write(markdown.merge, await _find(store, address), memories)
    for name, why in skipped:
        click.echo(f"Skipped {name}: {why}.")
    click.echo(f"Merged {len(memories) - len(skipped)}; skipped {len(skipped)}.")


async def _find(store: Store, address: str) -> Conversation:
    """An address alone does not say whether it is a person's or a group's."""
    if conversation := await store.read(conversations.find, checked_address(address)):
        return conversation
    raise CardloopError(f"There is no conversation {address}. Send the bot /whoami there, which shows its address.")
