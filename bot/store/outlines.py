"""The outlines of expired events: who said each and when, without its words. They lead /forget to the copies."""

import json
from collections.abc import Collection

from bot.core.events import DETAILS, Event, EventType
from bot.core.storage import Tx

COLUMNS = "key, conversation_id, type, time, turn, sender, source_id"
IS_USED_ELSEWHERE = """EXISTS (SELECT 1 FROM sources s WHERE s.source = {}.key AND ?1 != coalesce(
    (SELECT conversation_id FROM events WHERE key = s.key),
    (SELECT conversation_id FROM outlines WHERE key = s.key)))"""
"""An SQL condition on the named table, whose first parameter is the conversation."""

Found = list[tuple[int, Event]]
"""Events, each with its conversation."""


def add(tx: Tx, keys: Collection[int]) -> None:
    """Outline events that are about to expire."""
    query = (
        f"INSERT OR REPLACE INTO outlines SELECT {COLUMNS} FROM events WHERE key IN (SELECT value FROM json_each(?))"
    )
    tx.execute(query, (json.dumps(list(keys)),))


def prune(tx: Tx, conversation_id: int) -> None:
    """Drop the conversation's outlines that lead nowhere.

    What a turn had from another chat stays on record after the whole turn has expired, since its cards outlive it.
    """
    tx.execute(
        """DELETE FROM sources WHERE key IN (SELECT key FROM outlines o WHERE conversation_id = ?1
                                             AND NOT EXISTS (SELECT 1 FROM events WHERE turn = o.turn))
           AND coalesce((SELECT conversation_id FROM events WHERE key = sources.source),
                        (SELECT conversation_id FROM outlines WHERE key = sources.source), ?1) = ?1""",
        (conversation_id,),
    )
    has_part = "EXISTS (SELECT 1 FROM sources WHERE source = {0}.key OR key = {0}.key)"
    dropped = tx.execute(
        f"""DELETE FROM outlines AS o WHERE conversation_id = ? AND NOT {has_part.format("o")}
            AND NOT EXISTS (SELECT 1 FROM events e WHERE turn = o.turn AND {has_part.format("e")})
            AND NOT EXISTS (SELECT 1 FROM outlines e WHERE turn = o.turn AND {has_part.format("e")})
            AND NOT EXISTS (SELECT 1 FROM outlines e WHERE conversation_id = o.conversation_id AND time = o.time
                            AND source_id = o.source_id AND {has_part.format("e")}) RETURNING key""",
        (conversation_id,),
    ).fetchall()
    tx.executemany("DELETE FROM departures WHERE key = ?", dropped)


def get(tx: Tx, conversation_id: int, key: int) -> Event | None:
    return next(iter(_own(tx, conversation_id, "key = ?", key)), None)


def of_conversation(tx: Tx, conversation_id: int) -> list[Event]:
    return _own(tx, conversation_id, "conversation_id = ?", conversation_id)


def of_turn(tx: Tx, conversation_id: int, turn: int) -> list[Event]:
    return _own(tx, conversation_id, "turn = ?", turn)


def versions(tx: Tx, conversation_id: int, message: Event) -> list[Event]:
    """The message as it was first stored, and then its edits."""
    condition = "conversation_id = ? AND time = ? AND sender = ? AND source_id = ?"
    return _own(tx, conversation_id, condition, conversation_id, message.time, message.sender, message.source_id)


def made_from(tx: Tx, key: int) -> Found:
    """Those that held this event's words."""
    return _found(tx, "key IN (SELECT key FROM sources WHERE source = ?)", key)


def used_elsewhere(tx: Tx, conversation_id: int) -> list[Event]:
    """Those whose words another conversation has had."""
    return _own(
        tx, conversation_id, f"conversation_id = ?1 AND {IS_USED_ELSEWHERE.format('outlines')}", conversation_id
    )


def _own(tx: Tx, conversation_id: int, condition: str, *values: object) -> list[Event]:
    return [event for each, event in _found(tx, condition, *values) if each == conversation_id]


def _found(tx: Tx, condition: str, *values: object) -> Found:
    rows = tx.execute(f"SELECT {COLUMNS} FROM outlines WHERE {condition} ORDER BY key", values)
    return [
        (home, Event(EventType(kind), time, "", key, turn, sender=sender, source_id=name, details=DETAILS[kind]()))
        for key, home, kind, time, turn, sender, name in rows
    ]
