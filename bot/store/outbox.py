"""Messages on their way to a chat. A row is pending, parked or failed; once sent, it is deleted."""

import secrets
from dataclasses import dataclass
from typing import Literal

from bot.core.chat import File, Outgoing
from bot.core.storage import Topic, Tx, Unsent

PENDING = "outbox.pending"
Held = Literal["parked", "failed"]
Status = Literal["pending"] | Held


@dataclass(frozen=True, slots=True)
class Row:
    id: int
    time: int
    parts_sent: int
    error: str | None
    send_id: str
    message: Outgoing


def add(tx: Tx, conversation_id: int, message: Outgoing) -> int:
    file = (message.file.name, message.file.data) if message.file else (None, None)
    row = (conversation_id, tx.clock.now_ms(), secrets.token_hex(16), _dump(message), *file)
    query = "INSERT INTO outbox (conversation_id, time, send_id, message, file_name, file) VALUES (?, ?, ?, ?, ?, ?)"
    tx.announce(PENDING, conversation_id)
    return tx.execute(query, row).lastrowid or 0


def rows(tx: Tx, conversation_id: int, status: Status, limit: int = -1) -> list[Row]:
    found = tx.execute(
        """SELECT id, time, parts_sent, error, send_id, message, file_name, file FROM outbox
           WHERE status = ? AND conversation_id = ? ORDER BY id LIMIT ?""",
        (status, conversation_id, limit),
    )
    return [Row(row[0], row[1], row[2], row[3], row[4], _load(*row[5:])) for row in found]


def unsent(tx: Tx, conversation_id: int) -> list[Unsent]:
    query = """SELECT id, status, message, file_name, coalesce(length(file), 0) FROM outbox
               WHERE status IN ('pending', 'parked', 'failed') AND conversation_id = ?"""
    found = tx.execute(query, (conversation_id,))
    return [
        Unsent(row_id, status, Outgoing.model_validate_json(fields), *file) for row_id, status, fields, *file in found
    ]


def withdraw(tx: Tx, conversation_id: int, row_id: int, only_parked: bool) -> None:
    query = "DELETE FROM outbox WHERE id = ? AND +conversation_id = ? AND (+status = 'parked' OR NOT ?)"
    tx.execute(query, (row_id, conversation_id, only_parked))


def note_progress(tx: Tx, row_id: int, parts_sent: int) -> bool:
    """Record how much has been sent. False if the row has been withdrawn or erased meanwhile."""
    return tx.execute("UPDATE outbox SET parts_sent = ? WHERE id = ?", (parts_sent, row_id)).rowcount == 1


def withdraw_answers(tx: Tx, conversation_id: int, person: str | None) -> int:
    """Delete the unsent answers and files of one person's turns, or with None of everyone's. Says how many."""
    query = """DELETE FROM outbox WHERE status = 'pending' AND conversation_id = ?1
               AND json_extract(message, '$.origin.turn') IS NOT NULL
               AND (?2 IS NULL OR json_extract(message, '$.origin.person') = ?2)
               AND (json_extract(message, '$.markdown') OR file_name IS NOT NULL)"""
    return tx.execute(query, (conversation_id, person)).rowcount


def hold(tx: Tx, row_id: int, status: Held, error: str) -> None:
    tx.execute("UPDATE outbox SET status = ?, error = ? WHERE id = ?", (status, error, row_id))
    if status == "failed":  # it is never tried again, so its file need take no room
        tx.execute("UPDATE outbox SET file = x'' WHERE id = ? AND file IS NOT NULL", (row_id,))


def requeue(tx: Tx, conversation_id: int, row_id: int, message: Outgoing) -> None:
    query = "UPDATE outbox SET status = 'pending', error = NULL, message = ? WHERE id = ?"
    tx.execute(query, (_dump(message), row_id))
    tx.announce(PENDING, conversation_id)


def reword(tx: Tx, row_id: int, message: Outgoing) -> None:
    tx.execute("UPDATE outbox SET message = ? WHERE id = ?", (_dump(message), row_id))


def forward(tx: Tx, row_id: int, conversation_id: int, message: Outgoing) -> bool:
    """Move a row to another chat. False if it is gone, partly sent, or has been moved before."""
    query = """UPDATE outbox SET conversation_id = ?, message = ?, forwarded = 1
               WHERE id = ? AND parts_sent = 0 AND NOT forwarded"""
    tx.announce(PENDING, conversation_id)
    return tx.execute(query, (conversation_id, _dump(message), row_id)).rowcount == 1


def has_parked(tx: Tx, conversation_id: int) -> bool:
    query = "SELECT 1 FROM outbox WHERE status = 'parked' AND conversation_id = ?"
    return tx.execute(query, (conversation_id,)).fetchone() is not None


def remove(tx: Tx, row_id: int) -> None:
    tx.execute("DELETE FROM outbox WHERE id = ?", (row_id,))


def forget_failed(tx: Tx, before: int) -> None:
    tx.execute("DELETE FROM outbox WHERE status = 'failed' AND time < ?", (before,))


def undelivered(tx: Tx, conversation_id: int | None) -> list[tuple[Status, int, str]]:
    """For parked and for failed rows, how many and the newest error: in one conversation, or with None in all."""
    scope = "? IS NULL" if conversation_id is None else "conversation_id = ?"
    found = tx.execute(
        f"""SELECT status, count(*), error, max(id) FROM outbox
            WHERE status IN ('parked', 'failed') AND {scope} GROUP BY status""",
        (conversation_id,),
    )
    return [(status, count, error) for status, count, error, _ in found]


def with_work(tx: Tx) -> list[int]:
    return [row[0] for row in tx.execute("SELECT DISTINCT conversation_id FROM outbox WHERE status = 'pending'")]


def block(tx: Tx, conversation_id: int) -> None:
    """Record that the chat has blocked or removed the bot."""
    tx.execute("INSERT OR IGNORE INTO blocked VALUES (?)", (conversation_id,))


def unblock(tx: Tx, conversation_id: int) -> None:
    if tx.execute("DELETE FROM blocked WHERE conversation_id = ?", (conversation_id,)).rowcount:
        tx.announce(Topic.UNBLOCKED, conversation_id)


def is_blocked(tx: Tx, conversation_id: int) -> bool:
    return tx.execute("SELECT 1 FROM blocked WHERE conversation_id = ?", (conversation_id,)).fetchone() is not None


def _dump(message: Outgoing) -> str:
    return message.model_dump_json(exclude={"file"}, exclude_defaults=True)


def _load(fields: str, file_name: str | None, data: bytes) -> Outgoing:
    message = Outgoing.model_validate_json(fields)
    return message if file_name is None else message.model_copy(update={"file": File(name=file_name, data=data)})
