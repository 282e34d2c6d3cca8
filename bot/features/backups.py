"""Records every erasure, so that it reaches the bot's copies of the database and outlasts a restore."""

import logging
from collections.abc import Sequence

from bot.core.config import Config
from bot.core.errors import StoreError
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Db
from bot.features.erasure.everywhere import erase_rows
from bot.store import conversations, events, fragments, grants, removals, search_index
from bot.store.removals import Erased

log = logging.getLogger(__name__)


class Backups(Feature):
    async def start(self, host: Host) -> None:
        """Finish what a kill has interrupted."""
        try:
            await host.store.update_copies()
        except StoreError as error:
            log.warning("%s", error)

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        keys = None if erasure.everything else [event.key for event in erasure.events]
        removals.note_erasure(db, erasure.conversation.address, keys, erasure.expired)


def repeat_erasures(db: Db, features: Sequence[Feature], erasures: Sequence[Erased]) -> int:
    """Carry out in a restored database those that it does not know of. Says how many found their conversation."""
    known, count = removals.ids(db), 0
    features = [feature for feature in features if not isinstance(feature, Backups)]  # they are recorded already
    for erased in erasures:
        if erased.id not in known and (conversation := conversations.find(db, erased.address)):
            keys = _keys_to_erase(db, conversation.id, erased)
            found = list(events.get(db, conversation.id, keys or ()).values())
            erase_rows(db, features, Erasure(conversation, found, everything=keys is None))
            fragments.note_left(db)
            count += 1
        removals.add(db, erased)
    return count


def _keys_to_erase(db: Db, conversation_id: int, erased: Erased) -> Sequence[int] | None:
    """None for everything. A backup from another machine may hold events that came after the erasure, and stay."""
    if erased.keys is not None:
        return erased.keys
    stored = search_index.keys_of(db, conversation_id)
    earlier = [key for key in stored if key < erased.next_key]
    return None if earlier == stored else earlier


def repeat_revocations(db: Db, addresses: Sequence[str]) -> list[str]:
    """Revoke them in a restored database, unless they are its owners. Returns those that it had not revoked."""
    newly = [address for address in addresses if not grants.statuses(db, [address]) & {"owner", "revoked"}]
    grants.put(db, newly, "revoked")
    return newly


def create(config: Config) -> Feature:
    return Backups("backups")
