"""Messages on their way to a chat. A row is pending, parked or failed; once sent, it is deleted."""

from dataclasses import dataclass
from typing import Literal

from bot.core.chat import File, Outgoing
from bot.core.storage import Db

PENDING = "outbox.pending"
Held = Literal["parked", "failed"]
Status = Literal["pending"] | Held


@dataclass(frozen=True, slots=True)
class Row:
    id: int
    time: int
    parts_sent: int
    error: str | None
    message: Outgoing


def add(db: Db, conversation_id: int, message: Outgoing) -> None:
    file = (message.file.name, message.file.data) if message.file else (None, None)
    row = (conversation_id, db.clock.now_ms(), _dump(message), *file)
    db.execute("INSERT INTO outbox (conversation_id, time, message, file_name, file) VALUES (?, ?, ?, ?, ?)", row)
    db.announce(PENDING, conversation_id)


def rows(db: Db, conversation_id: int, status: Status, limit: int = -1) -> list[Row]:
    found = db.execute(
        """SELECT id, time, parts_sent, error, message, file_name, file FROM outbox
           WHERE status = ? AND conversation_id = ? ORDER BY id LIMIT ?""",
        (status, conversation_id, limit),
    )
    return [Row(row[0], row[1], row[2], row[3], _load(*row[4:])) for row in found]


def file_bytes(db: Db, conversation_id: int) -> int:
    """The size of the files that have still to be sent."""
    query = "SELECT total(length(file)) FROM outbox WHERE status IN ('pending', 'parked') AND conversation_id = ?"
    return int(db.execute(query, (conversation_id,)).fetchone()[0])


def note_progress(db: Db, row_id: int, parts_sent: int) -> bool:
    """Record how much has been sent. False if the row has been withdrawn or erased meanwhile."""
    return db.execute("UPDATE outbox SET parts_sent = ? WHERE id = ?", (parts_sent, row_id)).rowcount == 1


def withdraw_answers(db: Db, conversation_id: int, person: str | None) -> int:
    """Delete the unsent answers and files of one person's turns, or with None of everyone's. Says how many."""
    query = """DELETE FROM outbox WHERE status = 'pending' AND conversation_id = ?1
               AND json_extract(message, '$.origin.turn') IS NOT NULL
               AND (?2 IS NULL OR json_extract(message, '$.origin.person') = ?2)
               AND (json_extract(message, '$.markdown') OR file_name IS NOT NULL)"""
    return db.execute(query, (conversation_id, person)).rowcount


def hold(db: Db, row_id: int, status: Held, error: str) -> None:
    db.execute("UPDATE outbox SET status = ?, error = ? WHERE id = ?", (status, error, row_id))
    if status == "failed":  # it is never tried again, so its file need take no room
        db.execute("UPDATE outbox SET file = x'' WHERE id = ? AND file IS NOT NULL", (row_id,))


def requeue(db: Db, conversation_id: int, row_id: int, message: Outgoing) -> None:
    query = "UPDATE outbox SET status = 'pending', error = NULL, message = ? WHERE id = ?"
    db.execute(query, (_dump(message), row_id))
    db.announce(PENDING, conversation_id)


def reword(db: Db, row_id: int, message: Outgoing) -> None:
    db.execute("UPDATE outbox SET message = ? WHERE id = ?", (_dump(message), row_id))


def forward(db: Db, row_id: int, conversation_id: int, message: Outgoing) -> bool:
    """Move a row to another chat. False if it is gone, partly sent, or has been moved before."""
    query = """UPDATE outbox SET conversation_id = ?, message = ?, forwarded = 1
               WHERE id = ? AND parts_sent = 0 AND NOT forwarded"""
    db.announce(PENDING, conversation_id)
    return db.execute(query, (conversation_id, _dump(message), row_id)).rowcount == 1


def has_parked(db: Db, conversation_id: int) -> bool:
    query = "SELECT 1 FROM outbox WHERE status = 'parked' AND conversation_id = ?"
    return db.execute(query, (conversation_id,)).fetchone() is not None


def remove(db: Db, row_id: int) -> None:
    db.execute("DELETE FROM outbox WHERE id = ?", (row_id,))


def forget_failed(db: Db, before: int) -> None:
    db.execute("DELETE FROM outbox WHERE status = 'failed' AND time < ?", (before,))


def undelivered(db: Db, conversation_id: int | None) -> list[tuple[Status, int, str]]:
    """For parked and for failed rows, how many and the newest error: in one conversation, or with None in all."""
    scope = "? IS NULL" if conversation_id is None else "conversation_id = ?"
    found = db.execute(
        f"""SELECT status, count(*), error, max(id) FROM outbox
            WHERE status IN ('parked', 'failed') AND {scope} GROUP BY status""",
        (conversation_id,),
    )
    return [(status, count, error) for status, count, error, _ in found]


def with_work(db: Db) -> list[int]:
    return [row[0] for row in db.execute("SELECT DISTINCT conversation_id FROM outbox WHERE status = 'pending'")]


def _dump(message: Outgoing) -> str:
    return message.model_dump_json(exclude={"file"}, exclude_defaults=True)


def _load(fields: str, file_name: str | None, data: bytes) -> Outgoing:
    message = Outgoing.model_validate_json(fields)
    return message if file_name is None else message.model_copy(update={"file": File(name=file_name, data=data)})
