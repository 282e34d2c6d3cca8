"""Finds the messages that have not reached their chats, and sends one again or gives it up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast
from zoneinfo import ZoneInfo

from bot import Host, Json, Outgoing, Tx
from bot.kit.boards import Names
from bot.kit.secrets import redact
from bot.kit.text import clip
from bot.kit.times import local
from bot.runtime.host import Runtime
from bot.runtime.local import LocalAdapter
from bot.runtime.parked import LATE
from bot.store import outbox, people

OVERDUE_MS = 5000
"""A message that has been pending for this long is held up, whether or not a send has failed yet."""
MAX_SHOWN = 600
_HELD_UP = """(status IN ('parked', 'failed') OR status = 'pending'
               AND (time <= ? OR conversation_id IN (SELECT value FROM json_each(?))))"""


@dataclass(frozen=True, slots=True)
class Outages:
    """Why sends are failing just now. Only the running bot knows that, so it is read before a transaction."""

    by_chat: dict[int, str]
    served: frozenset[str]
    """The adapters that this process runs."""
    front_ends: frozenset[str]
    """Those of them, such as the web's, that deliver a message once somebody opens its chat."""

    @classmethod
    def of(cls, host: Host) -> Self:
        runtime = cast(Runtime, host)
        by_chat = {chat: why for chat, (_, why) in runtime.delivery.stalled.items()}
        front_ends = (name for name, adapter in runtime.adapters.items() if isinstance(adapter, LocalAdapter))
        return cls(by_chat, frozenset(runtime.adapters), frozenset(front_ends))

    def values(self, tx: Tx) -> tuple[Any, ...]:
        return tx.clock.now_ms() - OVERDUE_MS, str(list(self.by_chat))


def count(tx: Tx, outages: Outages) -> int:
    return int(tx.execute(f"SELECT count(*) FROM outbox WHERE {_HELD_UP}", outages.values(tx)).fetchone()[0])


def listed(tx: Tx, outages: Outages, limit: int) -> Iterator[Json]:
    """The messages that are held up or have failed, newest first."""
    names = Names(tx)
    rows = tx.execute(
        f"""SELECT id, conversation_id, status, time, error, message, file_name FROM outbox
            WHERE {_HELD_UP} ORDER BY id DESC LIMIT ?""",
        (*outages.values(tx), limit),
    )
    for row_id, conversation_id, status, time, error, message, file_name in rows.fetchall():
        adapter = tx.conversation(conversation_id).adapter
        is_unread = status == "parked" and adapter in outages.front_ends
        yield names.chat(conversation_id) | {
            "id": row_id,
            "status": "unread" if is_unread else status,
            "time": time,
            "text": clip(redact(Outgoing.model_validate_json(message).text), MAX_SHOWN),
            "file": file_name,
            "error": outages.by_chat.get(conversation_id, error) if status == "pending" else error,
            "is_served": adapter in outages.served,
            "can_retry": _can_retry(status, file_name) and not is_unread,
        }


def retry(tx: Tx, row_ids: Sequence[int], default_zone: ZoneInfo) -> int:
    """Queue those of the messages that can be sent again, marked late, and say how many that is."""
    query = "SELECT conversation_id, status, time, parts_sent, message, file_name FROM outbox WHERE id = ?"
    queued = 0
    for row_id in row_ids:
        for conversation_id, status, time, parts_sent, stored, file_name in tx.execute(query, (row_id,)).fetchall():
            if not _can_retry(status, file_name):
                continue
            message, chat = Outgoing.model_validate_json(stored), tx.conversation(conversation_id)
            if not (message.late or parts_sent):  # or the parts already sent would no longer count
                when = f"{local(time, people.zone(tx, chat.address, default_zone)):%m-%d %H:%M}"
                text = LATE(chat.settings.language, time=when, text=message.text)
                message = message.model_copy(update={"text": text, "late": True})
            outbox.requeue(tx, conversation_id, row_id, message)
            queued += 1
    return queued


def dismiss(tx: Tx, row_ids: Sequence[int]) -> int:
    """Delete those of the messages that have not been sent meanwhile, and say how many that is."""
    return sum(tx.execute("DELETE FROM outbox WHERE id = ?", (row_id,)).rowcount for row_id in row_ids)


def _can_retry(status: str, file_name: str | None) -> bool:
    """A pending message is retried anyway, and a failed one has lost its file."""
    return status == "parked" or (status == "failed" and file_name is None)
