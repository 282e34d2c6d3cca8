"""Whole histories, on their way out of the store or into it, a page at a time."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from bot.core.events import Event, InputDetails
from bot.core.provenance import Origin
from bot.core.storage import Tx
from bot.kit.text import parse_key
from bot.store import events

PAGE = 500


def is_sending_export(tx: Tx, conversation_id: int) -> bool:
    query = (
        "SELECT 1 FROM outbox WHERE status = 'pending' AND conversation_id = ? AND json_extract(message, '$.export')"
    )
    return tx.execute(query, (conversation_id,)).fetchone() is not None


def append_all(tx: Tx, conversation_id: int, batch: Iterable[Event], keys: dict[int, int]) -> dict[int, int]:
    """Store the events under new keys. `keys` maps the file's to ours, and comes back with those added."""
    keys = dict(keys)
    for event in batch:
        key = events.next_key(tx)
        if theirs := _key_in_file(event):
            keys.setdefault(theirs, key)
        turn = keys.setdefault(event.turn, key) if event.turn else None
        changes: dict[str, object] = {"sources": tuple(keys[each] for each in event.details.sources if each in keys)}
        if origin := _origin(event):
            changes["origin"] = Origin(
                conversation=conversation_id, turn=keys.get(origin.turn or 0), person=origin.person
            )
        details = event.details.model_copy(update=changes)
        events.append(tx, conversation_id, replace(event, key=key, turn=turn, details=details))
    return keys


def _key_in_file(event: Event) -> int | None:
    return parse_key(event.details.former_keys[-1]) if event.details.former_keys else None


def _origin(event: Event) -> Origin | None:
    return event.details.origin if isinstance(event.details, InputDetails) else None


def _referred_to(event: Event) -> list[int]:
    origin = _origin(event)
    return [key for key in (event.turn, origin.turn if origin else None, *event.details.sources) if key]


class Staging:
    """A file's events, held on disk until all of it has been read. SQLite deletes this however the process ends."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            """CREATE TABLE staged (id INTEGER PRIMARY KEY, fingerprint BLOB, once BLOB UNIQUE, event);
               CREATE INDEX staged_by_fingerprint ON staged (fingerprint);
               CREATE TABLE keys (theirs INTEGER PRIMARY KEY, ours INTEGER)"""
        )

    def close(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM staged").fetchone()[0])

    def add(self, event: Event) -> None:
        """A line that is repeated counts once if it has an id. Without one, someone may have said it twice."""
        fingerprint = _fingerprint(event)
        once = _digest(fingerprint, event.content) if event.source_id else None
        row = (fingerprint, once, pickle.dumps(event))
        self._db.execute("INSERT OR IGNORE INTO staged VALUES (NULL, ?, ?, ?)", row)

    def drop_copy_of(self, stored: Event) -> None:
        query = "DELETE FROM staged WHERE id = (SELECT min(id) FROM staged WHERE fingerprint = ?) RETURNING event"
        for (pickled,) in self._db.execute(query, (_fingerprint(stored),)).fetchall():
            event = pickle.loads(pickled)
            pairs = (event.turn, stored.turn), (_key_in_file(event), stored.key)
            self.note_keys({theirs: ours for theirs, ours in pairs if theirs and ours})

    def take(self) -> tuple[list[Event], dict[int, int]]:
        """The next events in the file's order, and our keys for the stored events that they refer to."""
        if rows := self._db.execute("SELECT id, event FROM staged ORDER BY id LIMIT ?", (PAGE,)).fetchall():
            self._db.execute("DELETE FROM staged WHERE id <= ?", (rows[-1][0],))
        batch = [pickle.loads(event) for _, event in rows]
        wanted = json.dumps([key for event in batch for key in _referred_to(event)])
        query = "SELECT theirs, ours FROM keys WHERE theirs IN (SELECT value FROM json_each(?))"
        return batch, dict(self._db.execute(query, (wanted,)))

    def note_keys(self, keys: dict[int, int]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", keys.items())


def _fingerprint(event: Event) -> bytes:
    """An id alone is not enough: every platform, and every file, counts from 1."""
    # A platform's own message is known without its text, which an export words differently: a poll, say.
    is_live = event.source_id and event.sender and event.aside != "edit"
    text = None if is_live else event.content
    return _digest(event.type.value, event.time, event.source_id, event.sender or event.speaker, text)


def _digest(*identity: object) -> bytes:
    return hashlib.blake2b(ascii(identity).encode(), digest_size=16).digest()
