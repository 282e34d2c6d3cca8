"""Records every erasure, so that it reaches the bot's copies of the database and outlasts a restore."""

import logging

from bot.builtin.backups import replay
from bot.builtin.backups.restorable import Restorable
from bot.core.config import Config
from bot.core.errors import StoreError
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Tx
from bot.store import removals

__all__ = ["Backups", "Restorable"]

log = logging.getLogger(__name__)


class Backups(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__(replay.NAME)

    async def start(self, host: Host) -> None:
        """Finish what a kill has interrupted."""
        try:
            await host.store.update_copies()
        except StoreError as error:
            log.warning("%s", error)

    async def serve(self, host: Host) -> None:
        if await host.store.read(replay.postponed):
            await host.store.persist(replay.finish_postponed, host.features)
            await host.store.scrub()
            await host.store.remove_fragments()

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        chat, keys = erasure.conversation, [event.key for event in erasure.events]
        if erasure.named:
            keys = [erasure.named, *sorted(set(keys) - {erasure.named})]
        is_asked_for = erasure.everything or erasure.words is not None or erasure.emptied is not None
        address = chat.first_address or chat.address  # the one that older copies know too
        removals.note_erasure(tx, address, None if erasure.everything else keys, expired=not is_asked_for)
