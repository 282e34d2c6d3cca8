"""The permanent record. Every read takes a conversation, so no key can reach another's events."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from bot.core.events import DETAILS, Event, EventType
from bot.core.storage import Topic, Tx

PAGE = 500
COLUMNS = "type, time, content, key, turn, namespace, speaker, sender, source_id, details"


def from_row(row: tuple[Any, ...]) -> Event:
    """An event from a row of `COLUMNS`."""
    kind, time, content, key, turn, namespace, speaker, sender, source_id, details = row
    shape = DETAILS[kind := EventType(kind)]
    details = shape.model_validate_json(details) if details else shape()
    return Event(kind, time, content, key, turn, namespace, speaker, sender, source_id, details)


def latest_time(tx: Tx) -> int:
    """The time of the event that was stored last, or 0."""
    return sum(time for (time,) in tx.execute("SELECT time FROM events ORDER BY key DESC LIMIT 1"))


def next_key(tx: Tx) -> int:
    """The next event's key.

    The time in milliseconds, or more if the clock has been set back or events come faster than that.
    """
    last = tx.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
    return max(tx.clock.now_ms(), last[0] + 1 if last else 1)


def append(tx: Tx, conversation_id: int, event: Event) -> Event:
    """Store the event, giving it the next key unless it has one. A key that is in use is refused."""
    e = event if event.key else replace(event, key=next_key(tx))
    details = e.details.model_dump_json(exclude_defaults=True)
    tx.execute(
        f"INSERT INTO events (conversation_id, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            conversation_id,
            e.type.value,
            e.time,
            e.content,
            e.key,
            e.turn,
            e.namespace,
            e.speaker,
            e.sender,
            e.source_id,
            None if details == "{}" else details,
        ),
    )
    add_sources(tx, e.key, e.details.sources)
    if any(attachment.kind == "file" for attachment in e.attachments):
        tx.announce(Topic.FILE, conversation_id)
    return e


def add_sources(tx: Tx, key: int, sources: Sequence[int]) -> None:
    """Record that the event, or its note, holds those events' words."""
    if sources:
        tx.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?)", [(source, key) for source in sources])


def sources_of_turn(tx: Tx, conversation_id: int, turn: int) -> list[int]:
    query = """SELECT DISTINCT s.source FROM events e CROSS JOIN sources s ON s.key = e.key
               WHERE e.turn = ? AND +e.conversation_id = ? ORDER BY 1"""
    return [source for (source,) in tx.execute(query, (turn, conversation_id))]


def get(tx: Tx, conversation_id: int, keys: Iterable[int]) -> dict[int, Event]:
    rows = tx.execute(
        f"SELECT {COLUMNS} FROM events WHERE key IN (SELECT value FROM json_each(?)) AND +conversation_id = ?",
        (json.dumps(list(keys)), conversation_id),
    )
    return {event.key: event for event in map(from_row, rows)}


def leading_to(tx: Tx, conversation_id: int, last: Event, limit: int) -> list[Event]:
    """The events of `last`'s turn, up to and including it, oldest first. Past `limit`, the oldest are left out."""
    rows = tx.execute(
        f"""SELECT {COLUMNS} FROM events WHERE key BETWEEN ?1 AND ?2 AND turn IS ?3 AND +conversation_id = ?4
        ORDER BY key DESC LIMIT ?5""",
        (last.turn or last.key, last.key, last.turn, conversation_id, limit),
    )
    return [from_row(row) for row in rows][::-1]


def page(tx: Tx, conversation_id: int, after: Event | None) -> list[Event]:
    """The events that follow `after` in time, or with None the first."""
    # In two halves, because SQLite seeks on (time, key) > (?, ?) by time alone, and times may all be the same.
    select = f"SELECT {COLUMNS} FROM events WHERE conversation_id = ?1"
    query = f"{select} AND time = ?2 AND key > ?3 UNION ALL {select} AND time > ?2 ORDER BY time, key LIMIT ?4"
    last = (after.time, after.key) if after else (-(2**63), 0)
    return [from_row(row) for row in tx.execute(query, (conversation_id, *last, PAGE))]


def of_turn(tx: Tx, conversation_id: int, turn: int) -> list[Event]:
    query = f"SELECT {COLUMNS} FROM events WHERE +conversation_id = ? AND turn = ? ORDER BY key"
    return [from_row(row) for row in tx.execute(query, (conversation_id, turn))]


def with_files(tx: Tx, conversation_id: int) -> list[Event]:
    """The messages that came with a file."""
    query = f"""SELECT {COLUMNS} FROM events INDEXED BY events_with_files
                WHERE conversation_id = ? AND json_extract(details, '$.attachments') IS NOT NULL"""
    return [from_row(row) for row in tx.execute(query, (conversation_id,))]


def marked_in_turn(tx: Tx, conversation_id: int, turn: int, marks: Iterable[str]) -> list[Event]:
    """The turn's events whose details have any of these names, oldest first."""
    rows = tx.execute(
        f"""SELECT {COLUMNS} FROM events WHERE key >= ?1 AND turn = ?1 AND +conversation_id = ?2
        AND EXISTS (SELECT 1 FROM json_each(?3) WHERE json_extract(details, '$.' || value) IS NOT NULL) ORDER BY key""",
        (turn, conversation_id, json.dumps(list(marks))),
    )
    return [from_row(row) for row in rows]


LOOK_BACK = 2000  # events, so that the search does not grow with the history


def quoted_text(tx: Tx, conversation_id: int, message_id: str, turn: int | None) -> str | None:
    """The person's message with that id or, given a turn, the bot's answer in it."""
    row = tx.execute(
        """SELECT content FROM events
           WHERE key IN (SELECT key FROM events WHERE conversation_id = ? ORDER BY time DESC LIMIT ?)
           AND (source_id = ? OR (turn = ? AND type = ?))""",
        (conversation_id, LOOK_BACK, message_id, turn, EventType.OUTPUT.value),
    ).fetchone()
    return row[0] if row else None
