"""Reads a whole conversation."""

from collections.abc import AsyncIterator

from bot.core.events import Event
from bot.core.storage import Store, Tx


async def pages(store: Store, conversation_id: int) -> AsyncIterator[list[Event]]:
    """Every event, oldest first. Each page is a read of its own, since a long one would keep erased text in the log."""
    page: list[Event] = []
    while page := await store.read(_next_page, conversation_id, page[-1] if page else None):
        yield page


def _next_page(tx: Tx, conversation_id: int, after: Event | None) -> list[Event]:
    return tx.history(conversation_id).page(after)
