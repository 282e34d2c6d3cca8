"""Keeps a person's profile right when their chats are linked or parted, and when a backup is restored."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count

from bot import Conversation, Tx
from bot.features.profile import store
from bot.features.profile.store import Memory


@contextmanager
def join(tx: Tx, first: Conversation, second: Conversation) -> Iterator[None]:
    """Merge two profiles. No entry is lost: one whose name is taken gets another."""
    barred, brought = store.first_source(tx, second, ""), _take_personal(tx, second)
    yield
    store.bar_sources(tx, first, "", barred)
    tx.announce(store.CHANGED, second.id)
    taken = {memory.name: memory for chat in (second, first) for memory in store.visible(tx, chat)}
    for memory in brought:
        if taken.get(memory.name) == memory:  # both kept it when they were last unlinked
            continue
        names = chain([memory.name], (f"{memory.name[:40].rstrip('-')}-{number}" for number in count(2)))
        name = next(name for name in names if name not in taken)
        taken[name] = memory.model_copy(update={"name": name})
        store.put(tx, second, taken[name])


@contextmanager
def part(tx: Tx, first: Conversation, second: Conversation) -> Iterator[None]:
    """Divide a profile. An entry stays with the chat where it was last said; if that is not known, with both."""
    barred, shared = store.first_source(tx, first, ""), _take_personal(tx, first)
    yield
    for chat, other in (first, second), (second, first):
        store.bar_sources(tx, chat, "", barred)
        for memory in shared:
            if not tx.history(other.id).get(memory.sources[-1:]):
                store.put(tx, chat, memory)


def repeat_removals(tx: Tx, replaced: Tx) -> None:
    """Drop from a restored database the entries that have been removed on request since."""
    for chat in tx.conversations():
        if not (later := replaced.find_conversation(chat.address)):
            continue
        entries, kept = store.visible(tx, chat), {entry.name for entry in store.visible(replaced, later)}
        for author in {"", *(entry.author for entry in entries)}:
            if (barred := store.first_source(replaced, later, author)) > store.first_source(tx, chat, author):
                store.remove(tx, chat, {entry.name for entry in entries if entry.author == author} - kept)
                store.bar_sources(tx, chat, author, barred)


def _take_personal(tx: Tx, chat: Conversation) -> list[Memory]:
    personal = [memory for memory in store.visible(tx, chat) if memory.scope == "global"]
    store.remove(tx, chat, [memory.name for memory in personal])
    return personal
