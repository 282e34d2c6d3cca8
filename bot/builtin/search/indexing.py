"""Fills and empties the keyword index, in transactions short enough that no turn waits on them for long."""

import re
from collections.abc import Sequence

from bot.builtin.search import index
from bot.builtin.search.index import UNSEARCHED, Document
from bot.builtin.search.originals import is_copy, searched_text
from bot.core.events import Event
from bot.core.feature import Erasure
from bot.core.storage import Store, Tx
from bot.kit.cards import original
from bot.kit.terms import all_terms

BATCH_EVENTS = 250
BATCH_CHARACTERS = 50_000
_ESCAPE = re.compile(r"\\[nrt]")


async def index_batch(store: Store, conversation_id: int) -> bool:
    """Index the newest events that are waiting, and say whether there were any."""
    if documents := await store.read(prepare, conversation_id):
        await store.write(index.add, conversation_id, documents)
    return bool(documents)


async def catch_up(store: Store, conversation_id: int) -> None:
    while await index_batch(store, conversation_id):
        pass


def prepare(tx: Tx, conversation_id: int) -> list[Document]:
    batch = index.waiting(tx, conversation_id, BATCH_EVENTS, BATCH_CHARACTERS)
    return [_document(event) for event in batch]


def _document(event: Event) -> Document:
    """Erasure must find every copy, so what no search should find is indexed too, under terms of its own."""
    text, whole = searched_text(event), "" if is_copy(event) else original(event)
    terms, unsearched = all_terms(text), all_terms(event.quote or "")
    if whole != text or "\\" in whole:  # in JSON, a word that begins a line has an n in front of it
        searched = set(terms)
        unsearched += [term for term in all_terms(_ESCAPE.sub(" ", whole)) if term not in searched]
    return Document(event.key, [*terms, *(UNSEARCHED + term for term in unsearched)], len(text))


async def erase_gradually(store: Store, erasure: Erasure) -> None:
    """Empty a whole conversation's index in steps, ahead of `erase_rest`."""
    keys = await store.read(_keys, erasure) if erasure.everything else []
    for start in range(0, len(keys), BATCH_EVENTS):
        await store.write(index.remove, erasure.conversation.id, keys[start : start + BATCH_EVENTS])


def erase_rest(tx: Tx, erasure: Erasure) -> None:
    index.remove(tx, erasure.conversation.id, _keys(tx, erasure))


def _keys(tx: Tx, erasure: Erasure) -> Sequence[int]:
    if erasure.everything:
        return index.keys_of(tx, erasure.conversation.id)
    return [event.key for event in erasure.events]
