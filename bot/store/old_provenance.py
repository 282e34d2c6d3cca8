"""Gives what was stored in format 9 or earlier its provenance, once. Only here is it read out of rendered text."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from bot.core.events import DETAILS, EventType
from bot.core.model import Json

_RECALLED = re.compile(r'(?<!\\)"key":"([0-9a-f]{1,16})"')
_COPIED = re.compile(r'"copy_of":\[([^\]]*)\]')
_CITED = re.compile(r"\[([0-9a-f]{6,16})\]")
_RECEIVED = re.compile(r"received/([0-9a-f]{8})-")
_TASK = re.compile(r'(?:task_settled )?\{"task_id": "([0-9a-f]+)"')
_SPILLED = re.compile(r'"output_file": "(tool-output/task-[0-9a-f]+-\d+\.txt)"')
_APPROVAL = re.compile(r" (?:asks, in (\S+), to run this:|在 (\S+) 请求执行：)\n\n")
_CARD = re.compile(r"- (?:★ )?[\d -]+:\d\d \[[0-9a-f]+\] (?:.{1,20}?: )?(.*?)(?: \(\d+ tool steps?\))?")


def cited_by(tool: str, result: str) -> list[str]:
    """The keys, as written, of the events whose words a built-in tool's result holds."""
    if tool == "recall":
        return [*_RECALLED.findall(result), *re.findall(r"[0-9a-f]+", " ".join(_COPIED.findall(result)))]
    return _CITED.findall(result) if tool == "memory" else []


def is_outside(tool: str) -> bool:
    return tool in ("web_fetch", "web_search") or tool.startswith("mcp__")


def fill_in(db: sqlite3.Connection) -> None:
    [(trigger,)] = db.execute("SELECT sql FROM sqlite_master WHERE name = 'events_never_change'")
    db.execute("DROP TRIGGER events_never_change")
    for (here,) in db.execute("SELECT id FROM conversations").fetchall():
        _events(db, here)
        _context(db, here)
        _cards(db, here)
    db.execute(trigger)
    _queues(db)
    _unsent_attachments(db)


def _events(db: sqlite3.Connection, here: int) -> None:
    renamed: dict[str, int] = {}  # an imported result cites the keys that events had before
    files: dict[str, int] = {}
    arguments: dict[str, str] = {}
    changed = []
    columns = "key, type, time, speaker, sender, source_id, content, details"
    keys = "SELECT key FROM events WHERE conversation_id = ? AND details IS NOT NULL"
    for row in db.execute(f"SELECT {columns} FROM events WHERE key IN ({keys}) ORDER BY key", (here,)):
        key, kind, time, speaker, sender, source_id, content, stored = row
        details = _fitting(EventType(kind), json.loads(stored))
        renamed |= dict.fromkeys(details.get("former_keys", ()), key)
        arguments |= {call["id"]: call["arguments"] for call in details.get("calls", ())}
        for file in details.get("attachments", ()):
            files[hashlib.sha256(f"{time} {source_id} {file.get('ref')}".encode()).hexdigest()[:8]] = key
        if kind == EventType.RESULT:
            named = arguments.pop(details.get("call_id", ""), "") + (content if speaker == "grep" else "")
            sources = [renamed.get(cited) or int(cited, 16) for cited in cited_by(speaker, content)]
            sources += [files[mark] for mark in _RECEIVED.findall(named) if mark in files]
            found = {"sources": [each for each in dict.fromkeys(sources) if each < key], "outside": is_outside(speaker)}
            details |= {name: value for name, value in (found | {"metadata": _task_in(content)}).items() if value}
        elif details.get("source"):
            details = _with_origin(details, here, sender, content, renamed)
        if details != json.loads(stored):
            changed.append((json.dumps(details, ensure_ascii=False), key))
            _add_sources(db, key, details.get("sources", ()))
    db.executemany("UPDATE events SET details = ? WHERE key = ?", changed)


def _fitting(kind: EventType, details: Json) -> Json:
    """Without the fields that the event's type has no place for, which only an imported file can have brought."""
    try:
        DETAILS[kind].model_validate(details, extra="forbid")
    except ValidationError as error:
        wrong = {fault["loc"][0] for fault in error.errors()}
        return {name: value for name, value in details.items() if name not in wrong}
    return details


def _task_in(text: str) -> Json:
    if not (named := _TASK.match(text)):
        return {}
    return {"task_id": named[1]} | ({"output_file": spilled[1]} if (spilled := _SPILLED.search(text)) else {})


def _with_origin(news: Json, here: int, person: str, text: str, renamed: dict[str, int]) -> Json:
    """A task's or a reminder's news named its turn in the feature's own data."""
    metadata = dict(news.get("metadata", {}))
    if news.get("source") not in ("task", "reminder") or "turn" not in metadata:
        return news
    turn = metadata.pop("turn")
    turn = renamed.get(f"{turn:x}", turn) if isinstance(turn, int) else None
    metadata = _task_in(text) | metadata
    return news | {"metadata": metadata, "origin": {"conversation": here, "turn": turn, "person": person}}


def _context(db: sqlite3.Connection, here: int) -> None:
    query = "SELECT key, note, details FROM projection WHERE conversation_id = ?"
    for key, note, stored in db.execute(query, (here,)).fetchall():
        details = json.loads(stored or "{}")
        last = details["chain"]["last_key"] if "chain" in details else key
        query = "SELECT details FROM events WHERE key BETWEEN ? AND ? AND +conversation_id = ? AND details IS NOT NULL"
        folded = [json.loads(each) for (each,) in db.execute(query, (key, last, here))]
        _add_sources(db, key, noted := [int(cited, 16) for cited in _CITED.findall(note) if int(cited, 16) < key])
        sources = [*noted, *(source for each in folded for source in each.get("sources", ()))]
        found = {"sources": list(dict.fromkeys(sources)), "outside": any(each.get("outside") for each in folded)}
        if found := {name: value for name, value in found.items() if value}:
            db.execute("UPDATE projection SET details = ? WHERE key = ?", (_dump(details | found), key))


def _cards(db: sqlite3.Connection, here: int) -> None:
    for (stored,) in db.execute("SELECT state FROM archives WHERE conversation_id = ?", (here,)).fetchall():
        archive = json.loads(stored)
        for card in *archive.get("cards", ()), *archive.get("uncondensed", ()):
            card["words"] = parts[1] if (parts := _CARD.fullmatch(card["line"])) else ""
            card["words_at"] = parts.start(1) if parts else 0
            for turn, sender in db.execute("SELECT turn, sender FROM events WHERE key = ?", (card["key"],)):
                card |= {"turn": turn, "sender": sender}
        db.execute("UPDATE archives SET state = ? WHERE conversation_id = ?", (_dump(archive), here))


def _queues(db: sqlite3.Connection) -> None:
    def with_origin(news: Json, here: int) -> Json:
        return _with_origin(news, here, news.get("sender", {}).get("address", ""), news["text"], {})

    for row_id, here, news in db.execute("SELECT id, conversation_id, input FROM inbox").fetchall():
        db.execute("UPDATE inbox SET input = ? WHERE id = ?", (_dump(with_origin(json.loads(news), here)), row_id))
    for here, inputs in db.execute("SELECT conversation_id, inputs FROM turns").fetchall():
        inputs = [with_origin(news, here) for news in json.loads(inputs)]
        db.execute("UPDATE turns SET inputs = ? WHERE conversation_id = ?", (_dump(inputs), here))
    for row_id, here, stored in db.execute("SELECT id, conversation_id, message FROM outbox").fetchall():
        message = json.loads(stored)
        here, turn = _sender_of(db, row_id, here, message)
        person = db.execute("SELECT sender FROM events WHERE key = ?", (turn,)).fetchone()
        message["origin"] = {"conversation": here, "turn": turn, "person": person[0] if person else ""}
        db.execute("UPDATE outbox SET message = ? WHERE id = ?", (_dump(message), row_id))


def _sender_of(db: sqlite3.Connection, row_id: int, here: int, message: Json) -> tuple[int, int | None]:
    """The conversation and the turn that an undelivered message came from."""
    if asked := _APPROVAL.search(message["text"]):
        query = "SELECT conversation_id, key FROM addresses LEFT JOIN turns USING (conversation_id) WHERE address = ?"
        for there, turn in db.execute(query, (asked[1] or asked[2],)):
            return there, turn
    for (turn,) in db.execute("SELECT turn FROM reminders WHERE outbox_id = ?", (row_id,)):
        return here, turn
    return here, message.get("turn")


def _add_sources(db: sqlite3.Connection, key: int, sources: Iterable[int]) -> None:
    db.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?)", [(source, key) for source in sources])


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _unsent_attachments(db: sqlite3.Connection) -> None:
    """A person's file that is on its way back to the chat gets its message as its source."""
    query = """SELECT conversation_id, e.key, time, source_id, json_extract(file.value, '$.ref')
               FROM events e, json_each(e.details, '$.attachments') file
               WHERE conversation_id IN (SELECT conversation_id FROM outbox WHERE file_name IS NOT NULL)"""
    for here, key, time, source_id, ref in db.execute(query).fetchall():
        mark = hashlib.sha256(f"{time} {source_id} {ref}".encode()).hexdigest()[:8]
        db.execute(
            """UPDATE outbox SET message = json_set(message, '$.sources', json_array(?))
               WHERE conversation_id = ? AND file_name GLOB ?""",
            (key, here, f"{mark}-*"),
        )
