"""Listings and counts for an owner's view of the whole bot. Nothing here writes."""

from dataclasses import dataclass

from bot.core.chat import Conversation, Outgoing
from bot.core.events import Event
from bot.core.storage import Tx
from bot.store import conversations, events

TITLE = "title"
_SAID = "type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NOT 'agent'"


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
    tasks: int
    reminders: int


@dataclass(frozen=True, slots=True)
class Held:
    text: str
    conversation_id: int
    address: str
    status: str
    time: int
    error: str | None
    file: str | None


def recent_conversations(tx: Tx, containing: str, limit: int) -> list[Conversation]:
    """Those with any history whose address has `containing`, the last to be active first."""
    rows = tx.execute(
        """SELECT id, (SELECT max(time) FROM events WHERE conversation_id = c.id) AS active FROM conversations c
           WHERE instr(lower(address), lower(?)) AND active IS NOT NULL ORDER BY active DESC, id DESC LIMIT ?""",
        (containing, limit),
    )
    return [conversations.get(tx, conversation_id) for conversation_id, _ in rows.fetchall()]


def sessions(tx: Tx, first: str, last: str, limit: int, offset: int = 0) -> list[Session]:
    """The conversations in this range of addresses that hold anything, most recently active first."""
    rows = tx.execute(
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


def said(tx: Tx, conversation_id: int, *, newest: bool) -> Event | None:
    """The last message, or the first."""
    order = "DESC" if newest else "ASC"
    query = f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND {_SAID}
                AND json_extract(details, '$.unanswered') IS NULL ORDER BY time {order}, key {order} LIMIT 1"""
    row = tx.execute(query, (conversation_id,)).fetchone()
    return events.from_row(row) if row else None


def history(
    tx: Tx, conversation_id: int, namespace: str, before: int | None, limit: int, *, said_only: bool = False
) -> list[Event]:
    """The newest events that are older than the key `before`, oldest first. An erased key stands for its time."""
    rows = tx.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ?1 AND namespace = ?2
            AND {_SAID if said_only else "true"}
            AND (time, key) < (coalesce((SELECT time FROM events WHERE key = ?3 AND conversation_id = ?1), ?3), ?3)
            ORDER BY time DESC, key DESC LIMIT ?4""",
        (conversation_id, namespace, 2**62 if before is None else before, limit),
    )
    return [events.from_row(row) for row in rows][::-1]


def undelivered(tx: Tx, limit: int) -> list[Held]:
    """Newest first."""
    rows = tx.execute(
        """SELECT message, c.id, c.address, status, time, error, file_name FROM outbox o
           JOIN conversations c ON c.id = conversation_id WHERE status IN ('parked', 'failed')
           ORDER BY o.id DESC LIMIT ?""",
        (limit,),
    )
    return [Held(Outgoing.model_validate_json(message).text, *rest) for message, *rest in rows]


def counts(tx: Tx) -> Counts:
    [row] = tx.execute(
        """SELECT (SELECT count(*) FROM conversations), (SELECT count(*) FROM inbox WHERE NOT is_command),
                  (SELECT count(*) FROM inbox WHERE is_command), (SELECT count(*) FROM turns),
                  (SELECT count(*) FROM outbox WHERE status = 'pending'),
                  (SELECT count(*) FROM outbox WHERE status = 'parked'),
                  (SELECT count(*) FROM outbox WHERE status = 'failed'),
                  (SELECT count(*) FROM tasks WHERE closed IS NULL AND json_extract(task, '$.ended') IS NULL),
                  (SELECT count(*) FROM reminders WHERE due IS NOT NULL)"""
    )
    return Counts(*row)
