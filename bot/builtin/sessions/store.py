"""Queries that list conversations and page through their histories."""

from dataclasses import dataclass

from bot.core.chat import Conversation
from bot.core.events import Event
from bot.core.storage import Tx
from bot.store import conversations, events

TITLE = "title"
"""Both the owner and the key of the value that holds a conversation's title."""
_SAID = "type IN ('external_input', 'agent_output') AND json_extract(details, '$.source') IS NOT 'agent'"


@dataclass(frozen=True, slots=True)
class Session:
    """A conversation as a listing shows it."""

    conversation_id: int
    address: str
    title: str
    """The title that it was given, or else how it began."""
    updated: int | None
    unanswered: int
    """How many inputs are waiting, and one more for a turn that has not ended."""


def recent_conversations(tx: Tx, containing: str, limit: int) -> list[Conversation]:
    """The conversations with any history whose address has `containing`, the last to be active first."""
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


def edge_message(tx: Tx, conversation_id: int, *, newest: bool) -> Event | None:
    """The conversation's last message, or its first."""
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
