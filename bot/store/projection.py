"""What the model is shown of each conversation."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from bot.core.events import Entry, EventType
from bot.core.model import Message, Reasoning, ToolCall
from bot.core.storage import Db

_TYPES = {kind.value: kind for kind in EventType}


def load(db: Db, conversation_id: int) -> list[Entry]:
    rows = db.execute(
        "SELECT key, turn, type, role, text, note, details FROM projection WHERE conversation_id = ? ORDER BY key",
        (conversation_id,),
    )
    return [
        Entry(key, turn, _TYPES[kind], _message(role, text, details), note)
        for key, turn, kind, role, text, note, details in rows
    ]


def put(db: Db, conversation_id: int, entry: Entry) -> None:
    """Add the entry, or replace the one for the same event."""
    message = entry.message
    db.execute(
        "INSERT OR REPLACE INTO projection VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            entry.key,
            conversation_id,
            entry.turn,
            entry.type.value,
            message.role,
            message.text,
            entry.note,
            _details(message),
        ),
    )


def remove(db: Db, conversation_id: int, keys: Iterable[int]) -> None:
    rows = ((key, conversation_id) for key in keys)
    db.executemany("DELETE FROM projection WHERE key = ? AND conversation_id = ?", rows)


def clear(db: Db, conversation_id: int) -> None:
    db.execute("DELETE FROM projection WHERE conversation_id = ?", (conversation_id,))


def _details(message: Message) -> str | None:
    if not (message.calls or message.reasoning or message.call_id):
        return None
    details = {name: value for name, value in asdict(message).items() if value and name not in ("role", "text")}
    return json.dumps(details, ensure_ascii=False)


def _message(role: Any, text: str, details: str | None) -> Message:
    if not details:
        return Message(role, text)
    fields = json.loads(details)
    calls = tuple(ToolCall(**call) for call in fields.pop("calls", ()))
    reasoning = Reasoning(**fields.pop("reasoning")) if "reasoning" in fields else None
    return Message(role, text, calls, reasoning, **fields)
