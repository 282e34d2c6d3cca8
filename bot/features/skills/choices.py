"""Which skills each conversation has switched on, off or pinned. A topic's choices are its group's."""

from typing import Literal, cast

from cachetools import LRUCache

from bot import Conversation, Store, Tx

NAME = "skills"
CHANGED = "skill-choices"
MAX_CACHED = 10_000

Choice = Literal["on", "off", "pinned"]
Chosen = frozenset[tuple[str, Choice]]


class Choices:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: LRUCache[int, Chosen] = LRUCache(MAX_CACHED)
        store.subscribe(CHANGED, self._forget)

    async def of(self, conversation: Conversation) -> Chosen:
        cache = self._cache
        if (chosen := cache.get(conversation.id)) is None:
            chosen = cache[conversation.id] = frozenset((await self._store.read(_read, conversation)).items())
        return chosen

    async def set(self, conversation: Conversation, name: str, choice: Choice) -> None:
        def write(tx: Tx) -> None:
            holder = tx.open_conversation(conversation.group or conversation.address, conversation.group)
            tx.state(NAME, holder.id).set("choices", {**_read(tx, conversation), name: choice})
            tx.announce(CHANGED, holder.id)

        await self._store.write(write)
        self._forget(conversation.id)  # the announcement may come after the caller has looked again

    def _forget(self, _: int) -> None:
        """All of it, for the topics' sake. A read that is under way fills the old cache, and so does no harm."""
        self._cache = LRUCache(MAX_CACHED)


def _read(tx: Tx, conversation: Conversation) -> dict[str, Choice]:
    holder = tx.find_conversation(conversation.group) if conversation.group else conversation
    return cast(dict[str, Choice], (holder and tx.state(NAME, holder.id).get("choices")) or {})
