"""The keyword index of every event, which recall searches and erasure relies on."""

from bot.builtin.search.migrations import MIGRATIONS
from bot.core.config import Config
from bot.core.feature import Feature


class Search(Feature):
    """Keeps the index in step with the events."""

    migrations = MIGRATIONS

    def __init__(self, config: Config) -> None:
        super().__init__("search")
