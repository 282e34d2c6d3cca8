"""What a `cardloop` subcommand needs. It imports little at first, so that `--help` is instant."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from bot.core.errors import CardloopError
from bot.kit.text import parse_address

if TYPE_CHECKING:
    from bot.core.config import Config
    from bot.core.storage import Store

C = TypeVar("C", bound=Callable[..., object])

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The configuration. By default ./cardloop.yaml, then the one in your configuration folder.",
)


def checked_address(text: str) -> str:
    """Parse an address from the command line, or raise `CardloopError`."""
    try:
        return parse_address(text)
    except ValueError as error:
        raise CardloopError(str(error)) from None


def conversation_option(what: str) -> Callable[[C], C]:
    """The option `--conversation ADDRESS`, which reaches the command as `address`."""
    return click.option("--conversation", "address", required=True, metavar="ADDRESS", help=what)


@asynccontextmanager
async def open_data(config_file: Path | None) -> AsyncIterator[tuple["Config", "Store"]]:
    """Open the bot's configuration and store, for short transactions, whether or not the bot is running."""
    from bot.core.clock import Clock
    from bot.loading import load_config, load_features
    from bot.store.database import Database

    config = load_config(config_file)
    async with Database.open(config, Clock()) as store:
        await load_features(store, config)
        yield config, store
