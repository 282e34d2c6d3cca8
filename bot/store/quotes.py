"""Finds a quoted message in the record, for platforms whose quotes give only an id."""

from bot.core.events import EventType
from bot.core.storage import Db

LOOK_BACK = 2000  # events, so that the search does not grow with the history


def text(db: Db, conversation_id: int, message_id: str, turn: int | None) -> str | None:
    """The person's message with that id or, given a turn, the bot's answer in it."""
    row = db.execute(
        """SELECT content FROM events
           WHERE key IN (SELECT key FROM events WHERE conversation_id = ? ORDER BY time DESC LIMIT ?)
           AND (source_id = ? OR (turn = ? AND type = ?))""",
        (conversation_id, LOOK_BACK, message_id, turn, EventType.OUTPUT.value),
    ).fetchone()
    return row[0] if row else None
