"""The steps that every kind of erasure shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.builtin.erasure import copies, queues, store
from bot.builtin.erasure.context import cut_from_context
from bot.builtin.search import index, indexing
from bot.core.chat import Conversation
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Tx
from bot.store import provenance, turns


@dataclass(slots=True)
class Tally:
    """What an erasure has taken."""

    events: int = 0
    copies: int = 0
    unsent: int = 0
    lines: list[str] = field(default_factory=list)
    """What the features say that they removed."""


async def erase_files(host: Host, what: Erasure) -> list[str]:
    return [line for feature in host.features if (line := await feature.erase_files(host, what))]


def erase_rows(tx: Tx, features: Sequence[Feature], what: Erasure) -> Tally:
    here = what.conversation.id
    lines = [line for feature in features if (line := feature.erase_rows(tx, what))]
    if what.everything:
        return Tally(store.delete_everything(tx, here), lines=lines)
    store.delete(tx, here, what.events, traced=what.words is not None)
    provenance.forget(tx, what.keys, as_sources=not what.expired)
    return Tally(len(what.events), lines=lines)


def forget(tx: Tx, features: Sequence[Feature], erasures: Sequence[Erasure]) -> Tally:
    """All that /forget does in the database."""
    total = Tally()
    for what in erasures:
        here = what.conversation.id
        if (turn := turns.get(tx, here)) and turn.key in what.turns:
            turns.end(tx, here)
        tally = erase_rows(tx, features, what)
        if not what.everything:
            store.rewrite(tx, here, [after for _, after in what.rewritten])
            cut_from_context(tx, what)
        total.events += tally.events
        total.copies += len(what.rewritten)
        total.unsent += queues.clear(tx, what)
        total.lines += tally.lines
    return total


def erase_again(tx: Tx, features: Sequence[Feature], conversation: Conversation, keys: Sequence[int] | None) -> None:
    """Repeat an erasure in an older copy of the database, with no bot running. With None, everything goes."""
    if keys is None:
        forget(tx, features, copies.trace_everything(tx, features, conversation).erasures)
    elif messages := [message for key in keys if (message := copies.message_at(tx, conversation.id, key))]:
        while documents := indexing.prepare(tx, conversation.id):
            index.add(tx, conversation.id, documents)
        forget(tx, features, copies.trace(tx, features, conversation, messages).erasures)
    index.merge_all(tx)
