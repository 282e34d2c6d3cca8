"""What the model is shown of each conversation."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from bot.core.events import Chain, Entry, EventType
from bot.core.model import Message, Reasoning, ToolCall
from bot.core.storage import Db

_TYPES = {kind.value: kind for kind in EventType}


def load(db: Db, conversation_id: int) -> list[Entry]:
    rows = db.execute(
        "SELECT key, turn, type, role, text, note, details FROM projection WHERE conversation_id = ? ORDER BY key",
        (conversation_id,),
    )
    return [_entry(*row) for row in rows]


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
            _details(entry),
        ),
    )


def change(db: Db, conversation_id: int, before: Iterable[Entry], after: Iterable[Entry]) -> None:
    """Write only what differs."""
    old = {entry.key: entry for entry in before}
    for entry in after:
        if entry != old.pop(entry.key, None):
            put(db, conversation_id, entry)
    remove(db, conversation_id, old)


def remove(db: Db, conversation_id: int, keys: Iterable[int]) -> None:
    rows = ((key, conversation_id) for key in keys)
    db.executemany("DELETE FROM projection WHERE key = ? AND conversation_id = ?", rows)


def clear(db: Db, conversation_id: int) -> None:
    db.execute("DELETE FROM projection WHERE conversation_id = ?", (conversation_id,))


def clear_notes(db: Db, conversation_id: int) -> None:
    db.execute("UPDATE projection SET note = '' WHERE conversation_id = ? AND note != ''", (conversation_id,))


def _details(entry: Entry) -> str | None:
    message = entry.message
    if not (message.calls or message.reasoning or message.call_id or entry.chain):
        return None
    details = {name: value for name, value in asdict(message).items() if value and name not in ("role", "text")}
    return json.dumps(details | ({"chain": asdict(entry.chain)} if entry.chain else {}), ensure_ascii=False)


def _entry(key: int, turn: int | None, kind: str, role: Any, text: str, note: str, details: str | None) -> Entry:
    if not details:
        return Entry(key, turn, _TYPES[kind], Message(role, text), note)
    fields = json.loads(details)
    calls = tuple(ToolCall(**call) for call in fields.pop("calls", ()))
    reasoning = Reasoning(**fields.pop("reasoning")) if "reasoning" in fields else None
    if chain := fields.pop("chain", None):
        chain = Chain(tuple(chain["tools"]), chain["steps"], chain["last_key"], tuple(chain["remarks"]))
    return Entry(key, turn, _TYPES[kind], Message(role, text, calls, reasoning, **fields), note, chain)
