"""Listings and counts for an owner's view of the whole bot. Nothing here writes."""

from dataclasses import dataclass

from bot.core.events import Event
from bot.core.storage import Db
from bot.store import events

TITLE = "title"


@dataclass(frozen=True, slots=True)
class Session:
    conversation_id: int
    address: str
    title: str
    """The one that it was given, or else how it began."""
    updated: int | None
    unanswered: int
    """How many inputs are waiting, and one more for a turn that has not ended."""


@dataclass(frozen=True, slots=True)
class Counts:
    conversations: int
    inputs: int
    commands: int
    turns: int
    pending: int
    parked: int
    failed: int


def sessions(db: Db, first: str, last: str, limit: int, offset: int = 0) -> list[Session]:
    """The conversations in this range of addresses that hold anything, most recently active first."""
    rows = db.execute(
        """SELECT id, address, coalesce(nullif(title, ''), (
                  SELECT substr(content, 1, 60) FROM events WHERE conversation_id = found.id ORDER BY time LIMIT 1
               ), ''), updated, unanswered
           FROM (SELECT conversation_id AS id, address,
                   (SELECT json_extract(value, '$') FROM state
                    WHERE conversation_id = a.conversation_id AND owner = ?5 AND key = ?5) AS title,
                   (SELECT max(time) FROM events WHERE conversation_id = a.conversation_id) AS updated,
                   (SELECT count(*) FROM inbox WHERE conversation_id = a.conversation_id AND is_command = 0)
                   + (SELECT count(*) FROM turns WHERE conversation_id = a.conversation_id) AS unanswered
                 FROM addresses a WHERE address BETWEEN ?1 AND ?2) found
           WHERE title IS NOT NULL OR updated IS NOT NULL OR unanswered
           ORDER BY updated DESC NULLS FIRST, id DESC LIMIT ?3 OFFSET ?4""",
        (first, last, limit, offset, TITLE),
    )
    return [Session(*row) for row in rows]


def messages(db: Db, conversation_id: int, namespace: str, before: int | None, limit: int) -> list[Event]:
    """The newest inputs and answers that are older than the event `before`, oldest first."""
    rows = db.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ?1 AND namespace = ?2
            AND type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NOT 'agent'
            AND (time, key) < (coalesce((SELECT time FROM events WHERE key = ?3), iif(?3 IS NULL, 1e18, ?3)), ?3)
            ORDER BY time DESC, key DESC LIMIT ?4""",
        (conversation_id, namespace, before, limit),
    )
    return [events.from_row(row) for row in rows][::-1]


def counts(db: Db) -> Counts:
    [row] = db.execute(
        """SELECT (SELECT count(*) FROM conversations), (SELECT count(*) FROM inbox WHERE NOT is_command),
                  (SELECT count(*) FROM inbox WHERE is_command), (SELECT count(*) FROM turns),
                  (SELECT count(*) FROM outbox WHERE status = 'pending'),
                  (SELECT count(*) FROM outbox WHERE status = 'parked'),
                  (SELECT count(*) FROM outbox WHERE status = 'failed')"""
    )
    return Counts(*row)
