"""The chats that have blocked or removed the bot."""

from bot.core.storage import Db

LIFTED = "blocked.lifted"


def add(db: Db, conversation_id: int) -> None:
    db.execute("INSERT OR IGNORE INTO blocked VALUES (?)", (conversation_id,))


def lift(db: Db, conversation_id: int) -> None:
    if db.execute("DELETE FROM blocked WHERE conversation_id = ?", (conversation_id,)).rowcount:
        db.announce(LIFTED, conversation_id)


def has(db: Db, conversation_id: int) -> bool:
    return db.execute("SELECT 1 FROM blocked WHERE conversation_id = ?", (conversation_id,)).fetchone() is not None
