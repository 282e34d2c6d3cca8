"""The steps that every kind of erasure shares."""

from collections.abc import Sequence

from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Db
from bot.store import erasure


async def erase_files(host: Host, what: Erasure) -> None:
    for feature in host.features:
        await feature.erase_files(host, what)


def erase_rows(db: Db, features: Sequence[Feature], what: Erasure) -> int:
    """Says how many events went."""
    for feature in features:
        feature.erase_rows(db, what)
    if what.everything:
        return erasure.delete_everything(db, what.conversation.id)
    erasure.delete(db, what.conversation.id, what.events)
    return len(what.events)
