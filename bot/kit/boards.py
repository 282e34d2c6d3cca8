"""What the routes of the console's boards share: names for chats and people, and lists that are filtered and cut.

It imports FastAPI, so import it only from a module that `Feature.routes` imports.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

from fastapi import Depends, Query

from bot.core.chat import Conversation, Sender
from bot.core.model import Json
from bot.core.storage import Tx
from bot.kit.terms import fold
from bot.store import names

MAX_LISTED = 1000
SEARCHED = ("name", "chat", "address", "by", "text")
"""The fields of an item that a filter looks at."""


class Names:
    """Names chats and people within one transaction, and looks each chat up once."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._chats: dict[int, str] = {}

    def chat(self, conversation_id: int, made_by: Sender | None = None) -> Json:
        """The fields that say which chat an item is from and, in a group, who made it."""
        chat = self._tx.conversation(conversation_id)
        if chat.id not in self._chats:
            self._chats[chat.id] = names.of_chat(self._tx, chat)
        by = names.of_sender(self._tx, made_by, chat) if made_by else ""
        return {"conversation_id": chat.id, "address": chat.address, "chat": self._chats[chat.id], "by": by}

    def group(self, conversation: Conversation) -> str | None:
        """The name of the group that the conversation is, or is a topic of. None for a private chat."""
        group = self._tx.find_conversation(conversation.group) if conversation.group else None
        return names.of_chat(self._tx, group) if group else conversation.group

    def person(self, address: str, seen_in: int | None = None) -> str:
        """Their name in that conversation, else in their private chat, else their address."""
        return names.of_person(self._tx, address, seen_in)


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which of a list's items a board asks for."""

    words: tuple[str, ...]
    limit: int

    @property
    def rows(self) -> int:
        """How many rows a query need read, as SQL's LIMIT."""
        return -1 if self.words else self.limit + 1

    def among(self, items: Iterable[Json]) -> Json:
        """The first items that have all the words, and whether more do. It takes no more of `items` than it needs."""
        found = list(islice(filter(self._matches, items), self.limit + 1))
        return {"items": found[: self.limit], "more": len(found) > self.limit}

    def _matches(self, item: Json) -> bool:
        text = fold(" ".join(str(item.get(field) or "") for field in SEARCHED))
        return all(word in text for word in self.words)


async def _wanted(
    words: Annotated[str, Query(max_length=200)] = "", limit: Annotated[int, Query(ge=1, le=MAX_LISTED)] = 100
) -> Wanted:
    return Wanted(tuple(fold(words).split()), limit)


Listing = Annotated[Wanted, Depends(_wanted)]
"""A route's parameter of this type is given the query's `words` and `limit`."""
