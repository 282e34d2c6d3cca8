"""Keeps the context within its budget."""

from bot.context.render import shortened
from bot.context.tokens import entry_tokens
from bot.core.events import Entry, EventType


def fit(entries: list[Entry], turn: int, budget: int) -> list[Entry]:
    """Drop the oldest turns until half the budget is free: deep and rare cuts keep providers' caches warm."""
    size, start = sum(map(entry_tokens, entries)), 0
    while entries[start].turn != turn and (size > budget // 2 or entries[start].type is not EventType.INPUT):
        size -= entry_tokens(entries[start])
        start += 1
    kept = entries[start:]
    return kept if size <= budget else [shortened(entry, budget // (2 * len(kept))) for entry in kept]
