"""The keyword index of every event, which features search and erasure relies on."""

import asyncio
from collections.abc import Sequence

from bot import Config, Context, Erasure, Feature, Host, Tx
from bot.builtin.search import index, keys
from bot.builtin.search.indexing import BATCH_EVENTS, Indexer, Originals, ShapesSearch
from bot.builtin.search.key_writer import KeyWriter, SearchKeysConfig
from bot.builtin.search.migrations import MIGRATIONS
from bot.builtin.search.queries import Candidate, EmbeddingQueue, Index, Scope
from bot.kit.background import every

__all__ = ["Candidate", "EmbeddingQueue", "Index", "Indexer", "Originals", "Scope", "Search", "ShapesSearch"]

INDEX_SECONDS = 5


class Search(Feature):
    """Keeps the index in step with the events. To search, let `indexer` catch up and then read an `Index`."""

    config_sections = (SearchKeysConfig,)
    migrations = MIGRATIONS

    def __init__(self, config: Config) -> None:
        super().__init__("search")

    async def start(self, host: Host) -> None:
        self._store, self.indexer = host.store, Indexer(host.store, host.features)
        self.key_writer = KeyWriter(host)

    async def serve(self, host: Host) -> None:
        async with asyncio.TaskGroup() as services:
            services.create_task(every(host.clock, INDEX_SECONDS, self.indexer.catch_up_everywhere))
            services.create_task(self.key_writer.serve())

    async def after_turn(self, ctx: Context) -> None:
        self.key_writer.note_turn(ctx)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        """Empty a whole conversation's index in short steps, which leaves little for `erase_rows`."""
        erased = await host.store.read(_erased_keys, erasure) if erasure.everything else []
        for start in range(0, len(erased), BATCH_EVENTS):
            await host.store.write(index.remove, erasure.conversation.id, erased[start : start + BATCH_EVENTS])

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        index.remove(tx, erasure.conversation.id, _erased_keys(tx, erasure))
        keys.erase(tx, erasure)

    async def purge(self) -> None:
        """Rewrite the index in short steps. Until then FTS5 keeps deleted terms on disk."""
        first = True
        while await self._store.write(index.merge_some, first):
            first = False


def _erased_keys(tx: Tx, erasure: Erasure) -> Sequence[int]:
    if erasure.everything:
        return index.keys_of(tx, erasure.conversation.id)
    return [event.key for event in erasure.events]
