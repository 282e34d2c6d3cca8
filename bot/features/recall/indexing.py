"""Fills and empties the keyword index, in transactions short enough that no turn waits on them for long."""

from collections.abc import Sequence

from bot.core.feature import Erasure
from bot.core.storage import Db, Store
from bot.features.recall.originals import searched_text
from bot.features.recall.terms import all_terms
from bot.store import search_index
from bot.store.search_index import Document

BATCH_EVENTS = 250
BATCH_CHARACTERS = 50_000


async def index_batch(store: Store, conversation_id: int) -> bool:
    """Index the newest events that are waiting, and say whether there were any."""
    if documents := await store.read(prepare, conversation_id):
        await store.write(search_index.add, conversation_id, documents)
    return bool(documents)


async def catch_up(store: Store, conversation_id: int) -> None:
    while await index_batch(store, conversation_id):
        pass


def prepare(db: Db, conversation_id: int) -> list[Document]:
    batch = search_index.waiting(db, conversation_id, BATCH_EVENTS, BATCH_CHARACTERS)
    texts = {event.key: searched_text(event) for event in batch}
    return [Document(key, all_terms(text), len(text)) for key, text in texts.items()]


async def erase_gradually(store: Store, erasure: Erasure) -> None:
    """FTS5 keeps a deleted term until it rewrites the whole index, so that is done in steps, ahead of `erase_rest`."""
    if erasure.expired:
        return  # their terms can wait for an ordinary merge
    keys = await store.read(_keys, erasure)
    for start in range(0, len(keys), BATCH_EVENTS):
        await store.write(search_index.remove, erasure.conversation.id, keys[start : start + BATCH_EVENTS])
    first = True
    while await store.write(search_index.merge_some, first):
        first = False


def erase_rest(db: Db, erasure: Erasure) -> None:
    """Unless the events expired, there is usually nothing left by now."""
    if search_index.remove(db, erasure.conversation.id, _keys(db, erasure)) and not erasure.expired:
        search_index.merge_all(db)


def _keys(db: Db, erasure: Erasure) -> Sequence[int]:
    if erasure.everything:
        return search_index.keys_of(db, erasure.conversation.id)
    return [event.key for event in erasure.events]
