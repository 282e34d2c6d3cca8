"""Takes out of a restored database what people have had removed since it was written."""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter

from bot.builtin.erasure.everywhere import erase_again
from bot.builtin.search import index
from bot.core.chat import Conversation
from bot.core.events import Event, EventType
from bot.core.feature import Erasure, Feature
from bot.core.storage import Tx
from bot.store import conversations, events, fragments, grants, removals, state
from bot.store.removals import Erased

NAME = "backups"
_POSTPONED = (state.WHOLE_BOT, NAME, "postponed")


class _Postponed(BaseModel, frozen=True):
    """An erasure that third parties' features have yet to hear of. It holds no words."""

    conversation: int
    everything: bool
    events: list[tuple[EventType, int, int, int | None]]
    """The type, time, key and turn of each."""
    keys: frozenset[int]
    turns: frozenset[int]
    emptied: int | None


_LIST = TypeAdapter(list[_Postponed])


class _Postponing(Feature):
    """Stands in for third parties' features, which may work only once a bot has started them."""

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        outline = [(event.type, event.time, event.key, event.turn) for event in erasure.events]
        new = _Postponed(
            conversation=erasure.conversation.id,
            everything=erasure.everything,
            events=outline,
            keys=erasure.keys,
            turns=erasure.turns,
            emptied=erasure.emptied,
        )
        state.put(tx, *_POSTPONED, _LIST.dump_python([*postponed(tx), new], mode="json"))


def postponed(tx: Tx) -> list[_Postponed]:
    return _LIST.validate_python(state.get(tx, *_POSTPONED) or [])


def finish_postponed(tx: Tx, features: Sequence[Feature]) -> None:
    if others := [feature for feature in features if not _is_built_in(feature)]:
        for each in postponed(tx):
            outline = [Event(kind, time, "", key, turn) for kind, time, key, turn in each.events]
            chat = conversations.get(tx, each.conversation)
            erasure = Erasure(chat, outline, each.everything, keys=each.keys, turns=each.turns, emptied=each.emptied)
            for feature in others:
                feature.erase_rows(tx, erasure)
        fragments.note_left(tx)
    state.put(tx, *_POSTPONED, None)


def repeat_erasures(tx: Tx, features: Sequence[Feature], erasures: Sequence[Erased]) -> int:
    """Carry out those that the database does not know of, and say how many of them found something."""
    known, count = removals.ids(tx), 0
    features = [*(each for each in features if _is_built_in(each) and each.name != NAME), _Postponing(NAME)]
    for erased in erasures:
        if erased.id not in known and (conversation := conversations.find(tx, erased.address)):
            removals.remove_waiting(tx, conversation.id, erased)
            count += _repeat(tx, features, conversation, erased)
            fragments.note_left(tx)
        removals.add(tx, erased)
    return count


def _repeat(tx: Tx, features: Sequence[Feature], conversation: Conversation, erased: Erased) -> bool:
    stored = index.keys_of(tx, conversation.id)
    keys = erased.among(stored)
    if erased.keys and not erased.keys_stay:
        erase_again(tx, features, conversation, erased.keys[:1])  # as the person asked, which finds the same copies
        if rest := list(events.get(tx, conversation.id, keys)):
            erase_again(tx, features, conversation, rest)
    elif not erased.keys and (erased.keys is None or erased.keys_stay) and keys == stored:
        erase_again(tx, features, conversation, None)
    elif keys:  # of an older version's erasure, or in a backup that has events from after a /forget all
        erase_again(tx, features, conversation, keys)
    return bool(keys)


def repeat_revocations(tx: Tx, addresses: Sequence[str]) -> list[str]:
    """Revoke them, unless they are this database's owners. Returns those that it had not revoked."""
    newly = [address for address in addresses if not grants.statuses(tx, [address]) & {"owner", "revoked"}]
    grants.put(tx, newly, "revoked")
    return newly


def _is_built_in(feature: Feature) -> bool:
    return type(feature).__module__.startswith("bot.")
