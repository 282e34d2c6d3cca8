"""What the model is shown of each conversation."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from itertools import takewhile
from operator import eq
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache

from bot.core.events import Chain, Entry, EventType
from bot.core.model import Json, Message, Reasoning, ToolCall
from bot.core.storage import Tx

_COLUMNS = "key, turn, type, role, heading, text, note, details"
_TYPES = {kind.value: kind for kind in EventType}

REMEMBERED_FROM = 16
"""Entries. A shorter context is as quick to build again."""
REMEMBERED_CHARACTERS = 2_000_000


class _Built(NamedTuple):
    """A context's rows, with the entry that was built from each and its size in characters."""

    rows: list[tuple[Any, ...]]
    entries: list[Entry]
    sizes: list[int]


# An entry is reused only while its row reads the same, so no write, rollback or other process can make it stale.
_built: LRUCache[int, _Built] = LRUCache(REMEMBERED_CHARACTERS, getsizeof=lambda built: sum(built.sizes))
_lock = Lock()


def load(tx: Tx, conversation_id: int) -> list[Entry]:
    query = f"SELECT {_COLUMNS} FROM projection WHERE conversation_id = ? ORDER BY key"
    rows = tx.execute(query, (conversation_id,)).fetchall()
    with _lock:
        before = _built.pop(conversation_id, _Built([], [], []))
    same = sum(takewhile(bool, map(eq, rows, before.rows)))
    built = _Built(before.rows[:same], before.entries[:same], before.sizes[:same])
    for row in rows[same:]:
        built.rows.append(row)
        built.entries.append(_entry(*row))
        built.sizes.append(500 + len(row[5]) + len(row[6]) + len(row[7] or ""))
    if len(rows) >= REMEMBERED_FROM and sum(built.sizes) <= REMEMBERED_CHARACTERS:
        with _lock:
            _built[conversation_id] = built
    return list(built.entries)


def drop_remembered(conversation_id: int) -> None:
    """Let go of the conversation's words, when some of them may have been erased."""
    with _lock:
        _built.pop(conversation_id, None)


def put(tx: Tx, conversation_id: int, entry: Entry) -> None:
    """Add the entry, or replace the one for the same event."""
    message = entry.message
    row = (entry.key, entry.turn, entry.type.value, message.role, entry.heading, message.text, entry.note)
    tx.execute(
        f"INSERT OR REPLACE INTO projection (conversation_id, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (conversation_id, *row, _details(entry)),
    )


def change(tx: Tx, conversation_id: int, before: Iterable[Entry], after: Iterable[Entry]) -> None:
    """Replace the entries `before` with `after`, writing only what differs."""
    old = {entry.key: entry for entry in before}
    for entry in after:
        if entry != old.pop(entry.key, None):
            put(tx, conversation_id, entry)
    remove(tx, conversation_id, old)


def remove(tx: Tx, conversation_id: int, keys: Iterable[int]) -> None:
    drop_remembered(conversation_id)
    rows = ((key, conversation_id) for key in keys)
    tx.executemany("DELETE FROM projection WHERE key = ? AND conversation_id = ?", rows)


def clear(tx: Tx, conversation_id: int) -> None:
    drop_remembered(conversation_id)
    tx.execute("DELETE FROM projection WHERE conversation_id = ?", (conversation_id,))


def _details(entry: Entry) -> str | None:
    message = entry.message
    if not (message.calls or message.reasoning or message.call_id or entry.chain or entry.sources or entry.outside):
        return None
    details = {name: value for name, value in asdict(message).items() if value and name not in ("role", "text")}
    own: Json = {"chain": entry.chain and asdict(entry.chain), "pinned": entry.pinned, "tools": entry.tools}
    own |= {"sources": entry.sources, "outside": entry.outside}
    return json.dumps(details | {name: value for name, value in own.items() if value}, ensure_ascii=False)


def _entry(
    key: int, turn: int | None, kind: str, role: Any, heading: str, text: str, note: str, details: str | None
) -> Entry:
    if not details:
        return Entry(key, turn, _TYPES[kind], Message(role, text), note, heading=heading)
    fields = json.loads(details)
    calls = tuple(ToolCall(**call) for call in fields.pop("calls", ()))
    reasoning = Reasoning(**fields.pop("reasoning")) if "reasoning" in fields else None
    if chain := fields.pop("chain", None):
        listed = tuple(chain["remarks"]), tuple(chain.get("calls", ()))
        chain = Chain(tuple(chain["tools"]), chain["steps"], chain["last_key"], *listed)
    pinned, tools = fields.pop("pinned", False), tuple(fields.pop("tools", ()))
    sources, outside = tuple(fields.pop("sources", ())), fields.pop("outside", False)
    message = Message(role, text, calls, reasoning, **fields)
    return Entry(key, turn, _TYPES[kind], message, note, chain, heading, pinned, tools, sources, outside)
