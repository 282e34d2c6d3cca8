"""Takes out of a restored database what people have had removed since it was written."""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter

from bot.core.chat import Conversation
from bot.core.events import Event, EventType
from bot.core.feature import Erasure, Feature
from bot.core.storage import Db
from bot.features.erasure.everywhere import erase_again
from bot.features.link import sharing
from bot.store import conversations, events, fragments, grants, links, profiles, removals, search_index, state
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

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        outline = [(event.type, event.time, event.key, event.turn) for event in erasure.events]
        new = _Postponed(
            conversation=erasure.conversation.id,
            everything=erasure.everything,
            events=outline,
            keys=erasure.keys,
            turns=erasure.turns,
            emptied=erasure.emptied,
        )
        state.put(db, *_POSTPONED, _LIST.dump_python([*postponed(db), new], mode="json"))


def postponed(db: Db) -> list[_Postponed]:
    return _LIST.validate_python(state.get(db, *_POSTPONED) or [])


def finish_postponed(db: Db, features: Sequence[Feature]) -> None:
    if others := [feature for feature in features if not _is_built_in(feature)]:
        for each in postponed(db):
            outline = [Event(kind, time, "", key, turn) for kind, time, key, turn in each.events]
            chat = conversations.get(db, each.conversation)
            erasure = Erasure(chat, outline, each.everything, keys=each.keys, turns=each.turns, emptied=each.emptied)
            for feature in others:
                feature.erase_rows(db, erasure)
        fragments.note_left(db)
    state.put(db, *_POSTPONED, None)


def repeat_erasures(db: Db, features: Sequence[Feature], erasures: Sequence[Erased]) -> int:
    """Carry out those that the database does not know of, and say how many of them found something."""
    known, count = removals.ids(db), 0
    features = [*(each for each in features if _is_built_in(each) and each.name != NAME), _Postponing(NAME)]
    for erased in erasures:
        if erased.id not in known and (conversation := conversations.find(db, erased.address)):
            removals.remove_waiting(db, conversation.id, erased)
            count += _repeat(db, features, conversation, erased)
            fragments.note_left(db)
        removals.add(db, erased)
    return count


def _repeat(db: Db, features: Sequence[Feature], conversation: Conversation, erased: Erased) -> bool:
    stored = search_index.keys_of(db, conversation.id)
    keys = erased.among(stored)
    if erased.keys and not erased.keys_stay:
        erase_again(db, features, conversation, erased.keys[:1])  # as the person asked, which finds the same copies
        if rest := list(events.get(db, conversation.id, keys)):
            erase_again(db, features, conversation, rest)
    elif not erased.keys and (erased.keys is None or erased.keys_stay) and keys == stored:
        erase_again(db, features, conversation, None)
    elif keys:  # of an older version's erasure, or in a backup that has events from after a /forget all
        erase_again(db, features, conversation, keys)
    return bool(keys)


def repeat_revocations(db: Db, addresses: Sequence[str]) -> list[str]:
    """Revoke them, unless they are this database's owners. Returns those that it had not revoked."""
    newly = [address for address in addresses if not grants.statuses(db, [address]) & {"owner", "revoked"}]
    grants.put(db, newly, "revoked")
    return newly


def repeat_personal_removals(db: Db, replaced: Db) -> None:
    """Part the chats that were unlinked, and drop the profile entries that were removed on request."""
    for chat in conversations.every(db):
        if not (later := conversations.find(replaced, chat.address)):
            continue
        other = links.other(db, chat.address)
        if other and conversations.find(replaced, other) and links.other(replaced, chat.address) != other:
            sharing.part(db, chat, conversations.ensure(db, other))
        entries, kept = profiles.visible(db, chat), {entry.name for entry in profiles.visible(replaced, later)}
        for author in {"", *(entry.author for entry in entries)}:
            if (barred := profiles.first_source(replaced, later, author)) > profiles.first_source(db, chat, author):
                profiles.remove(db, chat, {entry.name for entry in entries if entry.author == author} - kept)
                profiles.bar_sources(db, chat, author, barred)
                fragments.note_left(db)


def _is_built_in(feature: Feature) -> bool:
    return type(feature).__module__.startswith("bot.")
