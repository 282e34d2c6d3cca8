"""Makes erasures last on disk: in the copies of the database, in its log and free pages, and across a restore."""

import asyncio
import logging
import sqlite3
from typing import cast

from bot import Config, Erasure, EventType, Feature, Host, StoreError, Tx
from bot.builtin.backups import copies, removals
from bot.builtin.backups.restorable import Restorable
from bot.store import backup
from bot.store.database import Database

__all__ = ["Backups", "Restorable"]

log = logging.getLogger(__name__)

REST_PER_REWRITE = 9  # so that rewriting takes a tenth of the writer's time, however often it is asked for
MAX_REST_SECONDS = 60


class Backups(Feature):
    """Records every erasure, and carries it to the files that may still hold the erased text."""

    def __init__(self, config: Config) -> None:
        super().__init__("backups")
        self._rewriting = asyncio.Lock()
        self._updating_copies = asyncio.Lock()
        self._rest_until = 0

    async def start(self, host: Host) -> None:
        self._store, self._clock = cast(Database, host.store), host.clock
        self._layout = copies.Layout.of(host.features)
        try:
            await self.update_copies()  # a kill may have interrupted it
        except StoreError as error:
            log.warning("%s", error)

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        keys = [event.key for event in erasure.events]
        if erasure.named:
            keys = [erasure.named, *sorted(set(keys) - {erasure.named})]
        is_asked_for = erasure.everything or erasure.words is not None or erasure.emptied is not None
        removals.note_erasure(tx, erasure.conversation, None if erasure.everything else keys, expired=not is_asked_for)

    async def update_copies(self) -> None:
        """Carry erasures to the copies in `backups/`, and save them and revocations where a restore will look."""
        database = self._store.path
        async with self._updating_copies:
            try:
                await asyncio.to_thread(backup.remove_unfinished, database.parent)
                if owed := await self._store.read(removals.owed_to_copies):
                    await asyncio.to_thread(copies.erase, database, self._layout, owed)
                    await self._store.write(removals.note_reached_copies, owed)
                await asyncio.to_thread(removals.save, database, database.parent)
            except (OSError, sqlite3.Error) as error:
                raise StoreError(
                    f"Cannot update {removals.FILE_NAME} and {backup.FOLDER} in {database.parent}: {error}. "
                    "Check that this user can write to them, and that the disk has room."
                ) from None

    async def expire_in_copies(self, namespace: str, kind: EventType, before: int) -> None:
        """Remove events from the copies by age, which reaches those that only a copy has."""
        await asyncio.to_thread(copies.expire, self._store.path, self._layout, namespace, kind, before)

    async def scrub(self) -> None:
        """Remove what was erased from the copies of the database, and from its write-ahead log."""
        try:
            await self.update_copies()
        finally:
            async with self._updating_copies:  # that reads the database, which would keep the log in use
                await self._store.empty_log()

    async def remove_fragments(self) -> None:
        """Rewrite the database if an erasure may have left stray bytes in it. Callers that wait share one rewrite."""
        async with self._rewriting:
            if not await self._store.read(removals.has_fragments):
                return
            await self._clock.sleep(min(max(self._rest_until - self._clock.now_ms(), 0) / 1000, MAX_REST_SECONDS))
            began = self._clock.now_ms()
            try:
                async with self._updating_copies:
                    await self._store.vacuum(then=removals.note_rewritten)
            finally:
                ended = self._clock.now_ms()
                self._rest_until = ended + (ended - began) * REST_PER_REWRITE
