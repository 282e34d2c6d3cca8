"""Each conversation's cards and digest, and the block of text that shows them to the model."""

from bot.core.events import Archive
from bot.core.storage import Tx

FOLDED = "archives.folded"


def block(tx: Tx, conversation_id: int) -> str:
    row = tx.execute("SELECT block FROM archives WHERE conversation_id = ?", (conversation_id,)).fetchone()
    return row[0] if row else ""


def get(tx: Tx, conversation_id: int) -> Archive:
    row = tx.execute("SELECT state FROM archives WHERE conversation_id = ?", (conversation_id,)).fetchone()
    return Archive.model_validate_json(row[0]) if row else Archive()


def put(tx: Tx, conversation_id: int, archive: Archive, block: str) -> None:
    row = (conversation_id, block, archive.model_dump_json(exclude_defaults=True))
    tx.execute("INSERT OR REPLACE INTO archives VALUES (?, ?, ?)", row)


def clear(tx: Tx, conversation_id: int) -> None:
    tx.execute("DELETE FROM archives WHERE conversation_id = ?", (conversation_id,))
