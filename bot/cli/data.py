"""For commands that use the data directly, in short transactions, whether or not the bot is running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.core.chat import parse_address
from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.config_file import load_config
from bot.core.errors import CardloopError
from bot.store.database import Database


@asynccontextmanager
async def open_data(config_file: Path | None) -> AsyncIterator[tuple[Config, Database]]:
    config = load_config(config_file)
    async with Database.open(config.data_dir, Clock()) as store:
        yield config, store


def checked_address(text: str) -> str:
    try:
        return parse_address(text)
    except ValueError as error:
        raise CardloopError(str(error)) from None
