"""Stores search keys: words that find a message although it does not hold them. Only an export ever shows them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping

from bot import Erasure, Event, EventType, Tx
from bot.builtin.search import holders, index
from bot.kit.history import original
from bot.kit.terms import all_terms, distinctive_terms, telling_terms

MAX_CHARACTERS = 2000
NEARBY = 20
"""How many messages on either side an imported message's keys are taken to have been written from."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_WORD = re.compile(r"[^\s,;|，、；]+")


def of(tx: Tx, conversation_id: int, events: Iterable[Event]) -> dict[int, str]:
    """The keys of those of the events that have been read for them. They are empty if there was nothing to add."""
    query = f"""SELECT json_group_object(CAST(key AS TEXT), words) FROM search_keys
                WHERE key {_AMONG} AND +conversation_id = ? AND words IS NOT NULL"""
    [(found,)] = tx.execute(query, (json.dumps([event.key for event in events]), conversation_id))
    return {int(key): words for key, words in json.loads(found).items()}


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


def erase(tx: Tx, erasure: Erasure) -> None:
    """Delete the keys of the events that go or lose words, and what other messages' keys have from them."""
    conversation_id = erasure.conversation.id
    if erasure.everything:
        tx.execute("DELETE FROM search_keys WHERE conversation_id = ?", (conversation_id,))
        return
    reworded = [old.key for old, new in erasure.rewritten if (original(old), old.quote) != (original(new), new.quote)]
    lost = json.dumps([*erasure.keys, *reworded])
    tx.execute(f"DELETE FROM search_keys WHERE key {_AMONG} AND +conversation_id = ?", (lost, conversation_id))
    if erasure.expired:
        return
    # These may say it in other words, so they go whole, and are written again.
    drawn = tx.execute(
        """UPDATE search_keys SET words = NULL WHERE key IN (
               SELECT k.key FROM json_each(?) lost CROSS JOIN search_keys k
               WHERE k.conversation_id = ? AND k.last_seen >= lost.value AND k.first_seen <= lost.value
           ) RETURNING key""",
        (lost, conversation_id),
    ).fetchall()
    index.renew_keys(tx, conversation_id, [key for (key,) in drawn])
    imported = "SELECT 1 FROM search_keys WHERE conversation_id = ? AND last_seen IS NULL LIMIT 1"
    if tx.execute(imported, (conversation_id,)).fetchone():
        _cut_from_imported(tx, erasure)


def _cut_from_imported(tx: Tx, erasure: Erasure) -> None:
    """Cut the erased words out of keys of unknown origin: nearby all, and elsewhere those that no other has."""
    conversation_id = erasure.conversation.id
    doomed: dict[int, set[str]] = {}
    said: set[str] = set()
    for event, rest in (*((event, None) for event in erasure.events), *erasure.rewritten):
        if event.type in (EventType.INPUT, EventType.OUTPUT):
            text, left = original(event), all_terms(original(rest)) if rest else []
            # A lone Chinese character is in too many other words.
            said |= (terms := set(distinctive_terms(text) or telling_terms(text)).difference(left))
            for key in _nearby(tx, conversation_id, event):
                doomed.setdefault(key, set()).update(terms)
    gone = erasure.keys | {before.key for before, _ in erasure.rewritten}
    for term in said:
        keyed = holders.keyed_with(tx, conversation_id, term)
        if keyed and gone.issuperset(holders.holding_all(tx, conversation_id, [term], len(gone) + 1)):
            for key in keyed:
                doomed.setdefault(key, set()).add(term)
    unindexed = "SELECT key FROM search_queue WHERE conversation_id = ? AND key IN (SELECT key FROM search_keys)"
    doomed |= {key: said for (key,) in tx.execute(unindexed, (conversation_id,))}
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
