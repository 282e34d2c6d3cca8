"""Text that another program hands in for a chat and its history, without a turn."""

from bot.core.chat import Input, Outgoing
from bot.core.storage import Tx
from bot.kit.links import found_in
from bot.kit.secrets import redact
from bot.kit.text import readable, well_formed
from bot.store import inbox, outbox

MAX_CHARACTERS = 16_000


def queue(tx: Tx, conversation_id: int, text: str) -> None:
    row_id = outbox.add(tx, conversation_id, Outgoing(text=f"🔔 {text}"))
    ping = Input(
        text=text,
        time=tx.clock.now_ms(),
        source="notify",
        answer="none",
        outside=True,
        addresses=found_in(text),
        metadata={"outbox_id": row_id},
    )
    inbox.add(tx, conversation_id, ping)


def plain(text: str) -> str:
    """Without escapes, secrets or blank lines around it."""
    return redact(readable(well_formed(text).encode()).rstrip().lstrip("\n"))
