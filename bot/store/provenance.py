"""Follows provenance forwards: from an event to what was made from it, and to the turns that were shown it."""

import json
from collections.abc import Collection

from bot.core.events import Event
from bot.core.storage import Tx
from bot.store import events

CLOCKS_DIFFER_MS = 600_000

_SELECT = f"SELECT conversation_id, {events.COLUMNS} FROM events"
# Word for word as in its index, or SQLite would not use that.
_ORIGIN = "json_extract(details, '$.origin.conversation')"

Found = list[tuple[int, Event]]
"""Events, each with its conversation."""


def made_from(tx: Tx, key: int) -> Found:
    """The events that hold this one's words, and the inputs whose turn was given them in a note or a handover."""
    return _found(tx, "key IN (SELECT key FROM sources WHERE source = ?)", key)


def sources_of(tx: Tx, key: int) -> dict[int, Event]:
    """The events that this one, or its note, was made from."""
    return {event.key: event for _, event in _found(tx, "key IN (SELECT source FROM sources WHERE key = ?)", key)}


def news_of(tx: Tx, conversation_id: int, turn: int) -> Found:
    """The inputs that came of work which the turn started."""
    return _found(tx, f"{_ORIGIN} = ? AND json_extract(details, '$.origin.turn') = ?", conversation_id, turn)


def news_elsewhere(tx: Tx, conversation_id: int) -> Found:
    """Other conversations' inputs that came from this one."""
    return _found(tx, f"{_ORIGIN} = ? AND +conversation_id != ?", conversation_id, conversation_id)


def used_elsewhere(tx: Tx, conversation_id: int) -> list[Event]:
    """The conversation's events whose words another conversation holds."""
    is_used = """EXISTS (SELECT 1 FROM sources s JOIN events copy ON copy.key = s.key
                         WHERE s.source = events.key AND copy.conversation_id != events.conversation_id)"""
    return [event for _, event in _found(tx, f"conversation_id = ? AND {is_used}", conversation_id)]


def shown_until(tx: Tx, key: int) -> int:
    """The last key that was given while the event was in the context. 0 if it never was there."""
    query = (
        """SELECT coalesce((SELECT ?2 FROM projection WHERE key = ?1), (SELECT at FROM departures WHERE key = ?1), 0)"""
    )
    return int(tx.execute(query, (key, events.next_key(tx))).fetchone()[0])


def written_between(tx: Tx, conversation_id: int, since: Event, first: int, last: int) -> list[Event]:
    """The events after `since` whose keys are in that range. Times narrow it down to the conversation's own."""
    condition = "conversation_id = ? AND time BETWEEN ? AND ? AND +key BETWEEN ? AND ?"
    earliest = min(since.time, since.key) - CLOCKS_DIFFER_MS
    return [event for _, event in _found(tx, condition, conversation_id, earliest, last, first, last)]


def forget(tx: Tx, keys: Collection[int], *, as_sources: bool) -> None:
    """Drop what is recorded about deleted events. An expired one stays a source, so /forget still finds its copies."""
    among, values = "IN (SELECT value FROM json_each(?))", (json.dumps(list(keys)),)
    tx.execute(f"DELETE FROM sources WHERE key {among}", values)
    tx.execute(f"DELETE FROM departures WHERE key {among}", values)
    if as_sources:
        tx.execute(f"DELETE FROM sources WHERE source {among}", values)


def _found(tx: Tx, condition: str, *values: object) -> Found:
    return [(row[0], events.from_row(row[1:])) for row in tx.execute(f"{_SELECT} WHERE {condition}", values)]
