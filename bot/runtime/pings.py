"""Text that another program hands in for a chat and its history, without a turn."""

from bot.core.chat import Input, Outgoing
from bot.core.links import found_in
from bot.core.secrets import redact
from bot.core.storage import Db
from bot.core.words import readable, well_formed
from bot.store import inbox, outbox

MAX_CHARACTERS = 16_000


def queue(db: Db, conversation_id: int, text: str) -> None:
    outbox.add(db, conversation_id, Outgoing(text=f"🔔 {text}"))
    [(row_id,)] = db.execute("SELECT last_insert_rowid()")
    ping = Input(
        text=text,
        time=db.clock.now_ms(),
        source="notify",
        answer="none",
        outside=True,
        addresses=found_in(text),
        metadata={"outbox_id": row_id},
    )
    inbox.add(db, conversation_id, ping)


def plain(text: str) -> str:
    """Without escapes, secrets or blank lines around it."""
    return redact(readable(well_formed(text).encode()).rstrip().lstrip("\n"))
