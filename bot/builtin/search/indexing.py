"""Decides what of an event is searched, and fills the index in transactions that no turn waits on for long."""

import re
from collections.abc import Collection, Sequence
from typing import ClassVar, Self

from bot import Config, Event, EventType, Feature, Store, Tx
from bot.builtin.search import index
from bot.builtin.search.index import UNSEARCHED, Document
from bot.kit.history import original
from bot.kit.terms import all_terms
from bot.loading import bundled_features, installed_features

BATCH_EVENTS = 250
BATCH_CHARACTERS = 50_000
_ESCAPE = re.compile(r"\\[nrt]")


class ShapesSearch(Feature):
    """A feature that keeps some of its events out of searches."""

    copying_tools: ClassVar[Collection[str]] = ()
    """Its tools that only return stored events. A search would otherwise find its own earlier calls and results."""

    def is_routine(self, event: Event) -> bool:
        """Whether the event is its bookkeeping, which nobody would look for. It may not have been started."""
        return False


class Originals:
    """Tells the events that say something of their own from copies and routine, as the features describe those."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = [feature for feature in features if isinstance(feature, ShapesSearch)]
        self._copying_tools = {name for feature in self._features for name in feature.copying_tools}

    def is_copy(self, event: Event) -> bool:
        return event.type is EventType.RESULT and event.speaker in self._copying_tools

    def searched_text(self, event: Event) -> str:
        """The part of the event that a search may find, which is empty for copies and routine."""
        only_copies = bool(event.calls) and all(call.name in self._copying_tools for call in event.calls)
        is_routine = event.unanswered or any(feature.is_routine(event) for feature in self._features)
        return "" if only_copies or is_routine or self.is_copy(event) else original(event, self._copying_tools)


class Indexer:
    """Indexes the events that are waiting."""

    def __init__(self, store: Store, features: Sequence[Feature]) -> None:
        self._store, self._originals = store, Originals(features)

    @classmethod
    def without_bot(cls, store: Store, config: Config) -> Self:
        """An indexer for the command line, where no feature is running."""
        return cls(store, [*bundled_features(config), *installed_features(config)])

    async def index_batch(self, conversation_id: int) -> bool:
        """Index the newest events that are waiting, and say whether there were any."""
        if documents := await self._store.read(prepare, self._originals, conversation_id):
            await self._store.write(index.add, conversation_id, documents)
        return bool(documents)

    async def catch_up(self, conversation_id: int) -> None:
        while await self.index_batch(conversation_id):
            pass

    async def catch_up_everywhere(self) -> None:
        """Index all that waits. Conversations take turns, so that one's large import does not hold up the others."""
        busy = await self._store.read(index.with_work)
        while busy := [each for each in busy if await self.index_batch(each)]:
            pass


def prepare(tx: Tx, originals: Originals, conversation_id: int) -> list[Document]:
    """The next batch of documents for `index.add`."""
    batch = index.waiting(tx, conversation_id, BATCH_EVENTS, BATCH_CHARACTERS)
    return [_document(event, originals) for event in batch]


def _document(event: Event, originals: Originals) -> Document:
    """The event's terms. Erasure must find every copy, so what no search should find has terms of its own."""
    text, whole = originals.searched_text(event), "" if originals.is_copy(event) else original(event)
    terms, unsearched = all_terms(text), all_terms(event.quote or "")
    if whole != text or "\\" in whole:  # in JSON, a word that begins a line has an n in front of it
        searched = set(terms)
        unsearched += [term for term in all_terms(_ESCAPE.sub(" ", whole)) if term not in searched]
    return Document(event.key, [*terms, *(UNSEARCHED + term for term in unsearched)], len(text))
