"""Real erasure: when a person asks for it, and when the configuration lets events expire."""

import asyncio
import logging
from collections.abc import Collection, Sequence

from bot import Config, Conversation, Erasure, Feature, Host, Tx
from bot.builtin.backups import Backups, Restorable, removals
from bot.builtin.erasure import erasing, expiry, replay, store
from bot.builtin.erasure.forget import NAME
from bot.builtin.erasure.forget import forget as forget_command
from bot.builtin.search import Search

log = logging.getLogger(__name__)


class Forgetting(Restorable):
    """/forget and expiry. It also erases for the scheduler, and keeps erasures for features that did not load."""

    migrations = replay.MIGRATIONS
    requires = (Backups, Search)
    tables_without_words = ("postponed_erasures",)

    def __init__(self, config: Config) -> None:
        super().__init__(NAME, commands=[forget_command])
        self._features: Sequence[Feature] = ()  # a restore erases without starting it
        memories = expiry.ruling_memories(config)
        self._volatile = [memory.path for memory in memories if memory.type == "memory"]
        self._sweeps = [
            (memory.path, policy, memory.lifecycle.check_interval)
            for memory in memories
            if (policy := expiry.Policy.of(memory.lifecycle))
        ]

    async def start(self, host: Host) -> None:
        self._features = host.features
        await expiry.drop_volatile(host, self._volatile)
        if await host.store.read(removals.has_fragments):
            log.info("Rewriting the database, to finish an erasure.")
            await erasing.clean_disk(host, starting=True)

    async def serve(self, host: Host) -> None:
        await replay.finish_postponed(host)
        async with asyncio.TaskGroup() as sweeps:
            for sweep in self._sweeps:
                sweeps.create_task(expiry.keep_sweeping(host, *sweep))

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return store.texts_of_jobs(tx, keys)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        if erasure.conversation.adapter == "terminal" and not erasure.expired:
            (host.config.data_dir / "terminal-history").unlink(missing_ok=True)

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        store.erase_jobs(tx, erasure)
        replay.postpone_for_broken(tx, erasure, self._features)
