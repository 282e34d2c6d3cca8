"""Each conversation's cards and digest, and the block of text that shows them to the model."""

from bot.core.archive import Archive
from bot.core.storage import Db

FOLDED = "archives.folded"


def block(db: Db, conversation_id: int) -> str:
    row = db.execute("SELECT block FROM archives WHERE conversation_id = ?", (conversation_id,)).fetchone()
    return row[0] if row else ""


def get(db: Db, conversation_id: int) -> Archive:
    row = db.execute("SELECT state FROM archives WHERE conversation_id = ?", (conversation_id,)).fetchone()
    return Archive.model_validate_json(row[0]) if row else Archive()


def put(db: Db, conversation_id: int, archive: Archive, block: str) -> None:
    row = (conversation_id, block, archive.model_dump_json(exclude_defaults=True))
    db.execute("INSERT OR REPLACE INTO archives VALUES (?, ?, ?)", row)


def clear(db: Db, conversation_id: int) -> None:
    db.execute("DELETE FROM archives WHERE conversation_id = ?", (conversation_id,))
