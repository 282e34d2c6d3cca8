"""Queries that list conversations and page through their histories."""

from collections.abc import Iterator
from dataclasses import dataclass

from bot.core.chat import Conversation
from bot.core.events import Event
from bot.core.storage import Tx
from bot.store import conversations, events
from bot.store.names import TITLE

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


def recent_conversations(tx: Tx) -> Iterator[Conversation]:
    """The conversations that have anything to show or a title, the last to be active first."""
    rows = tx.execute(
        """SELECT id, max(coalesce((SELECT max(time) FROM events WHERE conversation_id = c.id), -1),
                          coalesce((SELECT max(time) FROM timeline_posts WHERE conversation_id = c.id), -1)) AS active
           FROM conversations c
           WHERE active != -1 OR EXISTS (SELECT 1 FROM state WHERE conversation_id = c.id AND owner = ?)
           ORDER BY active DESC, id DESC""",
        (TITLE,),
    )
    return (conversations.get(tx, conversation_id) for conversation_id, _ in rows.fetchall())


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


def last_words(tx: Tx, conversation_id: int) -> str:
    """How the newest recent message, answer or post begins."""
    query = """SELECT substr(content, 1, 2000), time, key AS follows, 0 AS id FROM (
                   SELECT * FROM (SELECT key, time, type, content, details FROM events
                                  WHERE conversation_id = ?1 ORDER BY time DESC LIMIT 200)
                   WHERE type IN ('external_input', 'agent_output') AND content != '' AND coalesce(
                       json_extract(details, '$.source'), json_extract(details, '$.unanswered'),
                       json_extract(details, '$.starred'), json_extract(details, '$.within')) IS NULL LIMIT 1)
               UNION ALL SELECT * FROM (
                   SELECT coalesce(file_name, substr(json_extract(message, '$.text'), 1, 2000)), time, follows, id
                   FROM timeline_posts WHERE conversation_id = ?1 AND kind = 'message'
                   ORDER BY time DESC, follows DESC, id DESC LIMIT 1)
               ORDER BY time DESC, follows DESC, id DESC LIMIT 1"""
    return "".join(row[0] for row in tx.execute(query, (conversation_id,)))


def messages(tx: Tx, conversation_id: int, namespace: str, before: int | None, limit: int) -> list[Event]:
    """The newest messages that are older than the key `before`, oldest first. An erased key stands for its time."""
    rows = tx.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ?1 AND namespace = ?2 AND {_SAID}
            AND (time, key) < (coalesce((SELECT time FROM events WHERE key = ?3 AND conversation_id = ?1), ?3), ?3)
            ORDER BY time DESC, key DESC LIMIT ?4""",
        (conversation_id, namespace, 2**62 if before is None else before, limit),
    )
    return [events.from_row(row) for row in rows][::-1]


def has_begun(tx: Tx, conversation_id: int) -> bool:
    """Whether a person has said anything there, or given a command."""
    query = """SELECT 1 FROM events WHERE conversation_id = ?1 AND json_extract(details, '$.source') IS NULL
               UNION ALL SELECT 1 FROM timeline_posts WHERE conversation_id = ?1 AND kind = 'command' LIMIT 1"""
    return tx.execute(query, (conversation_id,)).fetchone() is not None
