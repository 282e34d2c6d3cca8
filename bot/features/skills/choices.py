"""Which skills each conversation has switched on, off or pinned. A topic's choices are its group's."""

from typing import Literal, cast

from cachetools import LRUCache

from bot.core.chat import Conversation
from bot.core.storage import Db, Store
from bot.store import conversations, state

NAME = "skills"
CHANGED = "skill-choices"
MOST_CACHED = 10_000

Choice = Literal["on", "off", "pinned"]
Chosen = frozenset[tuple[str, Choice]]


class Choices:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: LRUCache[int, Chosen] = LRUCache(MOST_CACHED)
        store.subscribe(CHANGED, self._forget)

    async def of(self, conversation: Conversation) -> Chosen:
        cache = self._cache
        if (chosen := cache.get(conversation.id)) is None:
            chosen = cache[conversation.id] = frozenset((await self._store.read(_read, conversation)).items())
        return chosen

    async def set(self, conversation: Conversation, name: str, choice: Choice) -> None:
        def write(db: Db) -> None:
            holder = conversations.ensure(db, conversation.group or conversation.address, conversation.group)
            state.put(db, holder.id, NAME, "choices", {**_read(db, conversation), name: choice})
            db.announce(CHANGED, holder.id)

        await self._store.write(write)
        self._forget(conversation.id)  # the announcement may come after the caller has looked again

    def _forget(self, _: int) -> None:
        """All of it, for the topics' sake. A read that is under way fills the old cache, and so does no harm."""
        self._cache = LRUCache(MOST_CACHED)


def _read(db: Db, conversation: Conversation) -> dict[str, Choice]:
    holder = conversations.find(db, conversation.group) if conversation.group else conversation
    return cast(dict[str, Choice], (holder and state.get(db, holder.id, NAME, "choices")) or {})
