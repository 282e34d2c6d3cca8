"""Read-only listings for an owner who looks across conversations."""

from dataclasses import dataclass

from bot.core.chat import Conversation, Outgoing
from bot.core.events import Event
from bot.core.storage import Db
from bot.store import conversations, events, reminders

_SAID = "type IN ('external_input', 'agent_output') AND json_extract(details, '$.unanswered') IS NULL"


@dataclass(frozen=True, slots=True)
class Held:
    text: str
    conversation_id: int
    address: str
    status: str
    time: int
    error: str | None
    file: str | None


def conversation(db: Db, conversation_id: int) -> Conversation | None:
    found = db.execute("SELECT 1 FROM conversations WHERE id = ?", (conversation_id,)).fetchone()
    return conversations.get(db, conversation_id) if found else None


def recent_conversations(db: Db, containing: str, limit: int) -> list[Conversation]:
    """Those with any history whose address has `containing`, the last to be active first."""
    rows = db.execute(
        """SELECT id, (SELECT max(time) FROM events WHERE conversation_id = c.id) AS active FROM conversations c
           WHERE instr(lower(address), lower(?)) AND active IS NOT NULL ORDER BY active DESC, id DESC LIMIT ?""",
        (containing, limit),
    )
    return [conversations.get(db, conversation_id) for conversation_id, _ in rows.fetchall()]


def said(db: Db, conversation_id: int, *, newest: bool) -> Event | None:
    """The last message, or the first."""
    order = "DESC" if newest else "ASC"
    query = f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND {_SAID}
                ORDER BY time {order}, key {order} LIMIT 1"""
    row = db.execute(query, (conversation_id,)).fetchone()
    return events.from_row(row) if row else None


def history(db: Db, conversation_id: int, namespace: str, before: Event | None, limit: int) -> list[Event]:
    """The `limit` events before that one, or the latest. Oldest first."""
    rows = db.execute(
        f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND namespace = ? AND (time, key) < (?, ?)
            ORDER BY time DESC, key DESC LIMIT ?""",
        (conversation_id, namespace, *((before.time, before.key) if before else (2**62, 0)), limit),
    )
    return [events.from_row(row) for row in rows][::-1]


def waiting_reminders(db: Db, limit: int) -> list[tuple[str, reminders.Reminder]]:
    """The soonest, each with its conversation's address."""
    return [(conversations.get(db, each.conversation_id).address, each) for each in reminders.due_by(db, 2**62, limit)]


def undelivered(db: Db, limit: int) -> list[Held]:
    """Newest first."""
    rows = db.execute(
        """SELECT message, c.id, c.address, status, time, error, file_name FROM outbox o
           JOIN conversations c ON c.id = conversation_id WHERE status IN ('parked', 'failed')
           ORDER BY o.id DESC LIMIT ?""",
        (limit,),
    )
    return [Held(Outgoing.model_validate_json(message).text, *rest) for message, *rest in rows]


def counts(db: Db) -> dict[str, int]:
    row = db.execute(
        """SELECT (SELECT count(*) FROM tasks WHERE closed IS NULL AND json_extract(task, '$.ended') IS NULL),
                  (SELECT count(*) FROM reminders WHERE due IS NOT NULL),
                  (SELECT count(*) FROM outbox WHERE status IN ('parked', 'failed'))"""
    ).fetchone()
    return dict(zip(("tasks", "reminders", "undelivered"), row, strict=True))
