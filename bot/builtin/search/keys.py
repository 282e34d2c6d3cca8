"""Stores search keys: words that find a message although it does not hold them. Only an export ever shows them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from bot import Erasure, Event, EventType, Tx
from bot.builtin.search import holders, index
from bot.kit.history import original
from bot.kit.terms import all_terms, distinctive_terms, telling_terms
from bot.kit.text import parse_key

MAX_CHARACTERS = 2000
NEARBY = 20
"""How many messages on either side an imported message's keys are taken to have been written from."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_WORD = re.compile(r"[^\s,;|，、；]+")


class Keys(NamedTuple):
    """A message's keys, as they travel in a file."""

    words: str = ""
    seen: tuple[int, ...] = ()
    """The first and the last key of the events that their writer was shown, if that is known."""


def of(tx: Tx, conversation_id: int, events: Iterable[Event]) -> dict[int, Keys]:
    """The keys of those of the events that have been read for them. They are empty if there was nothing to add."""
    query = f"""SELECT json_group_object(CAST(key AS TEXT), json_array(words, first_seen, last_seen))
                FROM search_keys WHERE key {_AMONG} AND +conversation_id = ? AND words IS NOT NULL"""
    [(found,)] = tx.execute(query, (json.dumps([event.key for event in events]), conversation_id))
    return {int(key): Keys(words, tuple(filter(None, seen))) for key, (words, *seen) in json.loads(found).items()}


def put(tx: Tx, conversation_id: int, words: Mapping[int, str], seen: Collection[int] = ()) -> int:
    """Give events their keys, and say how many that changed. `seen` is all that their writer saw, if that is known."""
    changed = tx.execute(
        """INSERT INTO search_keys SELECT e.key, ?1, given.value, ?3, ?4
           FROM json_each(?2) given CROSS JOIN events e ON e.key = CAST(given.key AS INTEGER)
           WHERE +e.conversation_id = ?1
           ON CONFLICT DO UPDATE SET (words, first_seen, last_seen) = (excluded.words, ?3, ?4)
           WHERE words IS NOT excluded.words RETURNING key""",
        (conversation_id, json.dumps(words, ensure_ascii=False), min(seen, default=None), max(seen, default=None)),
    ).fetchall()
    index.renew_keys(tx, conversation_id, [key for (key,) in changed])
    return len(changed)


def put_imported(tx: Tx, conversation_id: int, given: Mapping[int, Keys]) -> int:
    """Like `put`. What their writer saw keeps the file's numbering, which imported events have as former keys."""
    by_sight: dict[tuple[int, ...], dict[int, str]] = {}
    for key, each in given.items():
        by_sight.setdefault(each.seen, {})[key] = each.words
    return sum(put(tx, conversation_id, words, seen) for seen, words in by_sight.items())


def erase(tx: Tx, erasure: Erasure) -> None:
    """Delete the keys of the events that go or lose words, and what other messages' keys have from them."""
    conversation_id = erasure.conversation.id
    if erasure.everything:
        tx.execute("DELETE FROM search_keys WHERE conversation_id = ?", (conversation_id,))
        return
    reworded = [old for old, new in erasure.rewritten if (original(old), old.quote) != (original(new), new.quote)]
    lost = [*erasure.keys, *(event.key for event in reworded)]
    query = f"DELETE FROM search_keys WHERE key {_AMONG} AND +conversation_id = ? RETURNING key, coalesce(words, '')"
    own = dict(tx.execute(query, (json.dumps(lost), conversation_id)).fetchall())
    if erasure.expired:
        return
    former = (parse_key(key) for event in (*erasure.events, *reworded) for key in event.details.former_keys)
    # These may say it in other words, so they go whole, and are written again.
    drawn = tx.execute(
        """UPDATE search_keys SET words = NULL WHERE key IN (
               SELECT k.key FROM json_each(?) lost CROSS JOIN search_keys k
               WHERE k.conversation_id = ? AND k.last_seen >= lost.value AND k.first_seen <= lost.value
           ) RETURNING key""",
        (json.dumps([*lost, *filter(None, former)]), conversation_id),
    ).fetchall()
    index.renew_keys(tx, conversation_id, [key for (key,) in drawn])
    imported = "SELECT 1 FROM search_keys WHERE conversation_id = ? AND last_seen IS NULL LIMIT 1"
    if tx.execute(imported, (conversation_id,)).fetchone():
        _cut_from_imported(tx, erasure, own)


def _cut_from_imported(tx: Tx, erasure: Erasure, own: Mapping[int, str]) -> None:
    """Cut the erased words out of keys of unknown origin: nearby all, and elsewhere those that no other has.

    The erased messages' `own` keys say the same in other words, so nearby they are cut too.
    """
    conversation_id = erasure.conversation.id
    doomed: dict[int, set[str]] = {}
    said: set[str] = set()
    for event, rest in (*((event, None) for event in erasure.events), *erasure.rewritten):
        if event.type in (EventType.INPUT, EventType.OUTPUT):
            text, left = original(event), all_terms(original(rest)) if rest else []
            # A lone Chinese character is in too many other words.
            said |= (terms := set(distinctive_terms(text) or telling_terms(text)).difference(left))
            paraphrases = set(distinctive_terms(own.get(event.key, ""))).difference(left)
            for key in _nearby(tx, conversation_id, event):
                doomed.setdefault(key, set()).update(terms, paraphrases)
    gone = erasure.keys | {before.key for before, _ in erasure.rewritten}
    for term in said:
        keyed = holders.keyed_with(tx, conversation_id, term)
        if keyed and gone.issuperset(holders.holding_all(tx, conversation_id, [term], len(gone) + 1)):
            for key in keyed:
                doomed.setdefault(key, set()).add(term)
    unindexed = "SELECT key FROM search_queue WHERE conversation_id = ? AND key IN (SELECT key FROM search_keys)"
    doomed |= {key: said | doomed.get(key, set()) for (key,) in tx.execute(unindexed, (conversation_id,))}
    query = f"SELECT key, words FROM search_keys WHERE key {_AMONG} AND +last_seen IS NULL"
    kept = {}
    for key, words in tx.execute(query, (json.dumps(list(doomed)),)).fetchall():
        if not doomed[key].isdisjoint(all_terms(words)):
            kept[key] = " ".join(word for word in _WORD.findall(words) if doomed[key].isdisjoint(all_terms(word)))
    put(tx, conversation_id, kept)


def _nearby(tx: Tx, conversation_id: int, event: Event) -> list[int]:
    query = f"""SELECT key FROM events WHERE conversation_id = ?1 AND time {{0}}= ?2 AND (+time, +key) {{0}} (?2, ?3)
                AND {index.IS_MESSAGE} ORDER BY time {{1}}, key {{1}} LIMIT {NEARBY}"""
    sides = query.format("<", "DESC"), query.format(">", "ASC")
    return [key for side in sides for (key,) in tx.execute(side, (conversation_id, event.time, event.key))]
