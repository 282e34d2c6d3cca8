"""The steps that every kind of erasure shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.core.chat import Conversation
from bot.core.feature import Erasure, Feature
from bot.core.host import Host
from bot.core.storage import Db
from bot.features.erasure import copies, queues
from bot.features.erasure.context import cut_from_context
from bot.features.recall import indexing
from bot.store import erasure, provenance, search_index, turns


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


def erase_rows(db: Db, features: Sequence[Feature], what: Erasure) -> Tally:
    here = what.conversation.id
    lines = [line for feature in features if (line := feature.erase_rows(db, what))]
    if what.everything:
        return Tally(erasure.delete_everything(db, here), lines=lines)
    erasure.delete(db, here, what.events, traced=what.words is not None)
    provenance.forget(db, what.keys, as_sources=not what.expired)
    return Tally(len(what.events), lines=lines)


def forget(db: Db, features: Sequence[Feature], erasures: Sequence[Erasure]) -> Tally:
    """All that /forget does in the database."""
    total = Tally()
    for what in erasures:
        here = what.conversation.id
        if (turn := turns.get(db, here)) and turn.key in what.turns:
            turns.end(db, here)
        tally = erase_rows(db, features, what)
        if not what.everything:
            erasure.rewrite(db, here, [after for _, after in what.rewritten])
            cut_from_context(db, what)
        total.events += tally.events
        total.copies += len(what.rewritten)
        total.unsent += queues.clear(db, what)
        total.lines += tally.lines
    return total


def erase_again(db: Db, features: Sequence[Feature], conversation: Conversation, keys: Sequence[int] | None) -> None:
    """Repeat an erasure in an older copy of the database, with no bot running. With None, everything goes."""
    if keys is None:
        forget(db, features, copies.trace_everything(db, features, conversation).erasures)
    elif messages := [message for key in keys if (message := copies.message_at(db, conversation.id, key))]:
        while documents := indexing.prepare(db, conversation.id):
            search_index.add(db, conversation.id, documents)
        forget(db, features, copies.trace(db, features, conversation, messages).erasures)
    search_index.merge_all(db)
