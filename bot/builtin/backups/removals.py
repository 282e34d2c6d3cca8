"""The record of what was erased and who was revoked, which a restore must not undo. It holds no words.

The database has it, and so has a small file beside the database, since a restore often replaces one that is ruined.
"""

import json
import logging
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot import Conversation, Tx
from bot.store import backup, events

log = logging.getLogger(__name__)

FILE_NAME = "removals.db"
_COLUMNS = "id, address, next_key, keys, keys_stay, messages, expired, reached_copies"
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS erasures ({_COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE IF NOT EXISTS revoked (address TEXT PRIMARY KEY);
"""


@dataclass(frozen=True, slots=True)
class Erased:
    """The record of one erasure."""

    id: str
    address: str
    next_key: int
    """Events from this key on came afterwards."""
    keys: Sequence[int] | None
    """The one that the person gave comes first. None for the whole conversation."""
    keys_stay: bool = False
    """`keys` lists the events that were left, and all other earlier ones went."""
    messages: Sequence[Sequence[str | int]] = ()
    """The platform's id and the time of each message, by which it is known while it waits in the inbox."""
    expired: bool = False
    """Nobody asked for it: the configuration did."""
    reached_copies: bool = False

    def among(self, stored: Iterable[int]) -> list[int]:
        """Which of the conversation's events it takes."""
        listed = set(self.keys or ())
        if self.keys is None or self.keys_stay:
            return [key for key in stored if key < self.next_key and key not in listed]
        return [key for key in stored if key in listed]


def note_erasure(tx: Tx, conversation: Conversation, keys: Sequence[int] | None, expired: bool) -> None:
    """Record that these events are about to go, or with None the whole conversation."""
    query = """SELECT source_id, time FROM events
               WHERE key IN (SELECT value FROM json_each(?)) AND source_id IS NOT NULL"""
    messages = [] if expired else tx.execute(query, (json.dumps(keys),)).fetchall()
    add(
        tx,
        Erased(uuid.uuid4().hex, _address(conversation), events.next_key(tx), keys, messages=messages, expired=expired),
    )


def add(tx: Tx, erased: Erased) -> None:
    keys = None if erased.keys is None else json.dumps(erased.keys)
    what = (erased.next_key, keys, erased.keys_stay, json.dumps(erased.messages))
    row = (erased.id, erased.address, *what, erased.expired, erased.reached_copies)
    tx.execute(f"INSERT OR REPLACE INTO erasures ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def remove_waiting(tx: Tx, conversation_id: int, erased: Erased) -> None:
    """Delete its messages from the inbox, where an older database may still have them."""
    query = """DELETE FROM inbox WHERE conversation_id = ?
               AND json_extract(input, '$.message_id') = ? AND json_extract(input, '$.time') = ?"""
    tx.executemany(query, ((conversation_id, *message) for message in erased.messages))


def ids(tx: Tx) -> set[str]:
    return {erasure_id for (erasure_id,) in tx.execute("SELECT id FROM erasures")}


def owed_to_copies(tx: Tx) -> list[Erased]:
    return [_load(row) for row in tx.execute(f"SELECT {_COLUMNS} FROM erasures WHERE NOT reached_copies")]


def note_reached_copies(tx: Tx, done: Iterable[Erased]) -> None:
    """Mark the erasures as done. An expiry is forgotten: in a restored database the same events expire again."""
    for erased in done:
        query = "DELETE FROM erasures" if erased.expired else "UPDATE erasures SET reached_copies = 1"
        tx.execute(f"{query} WHERE id = ?", (erased.id,))


def owe_again(tx: Tx, conversation: Conversation) -> None:
    """Have the conversation's erasures carried to the copies once more, since more of its rows have gone."""
    tx.execute("UPDATE erasures SET reached_copies = 0 WHERE address = ?", (_address(conversation),))


def note_fragments(tx: Tx) -> None:
    """Record that the file must be rewritten. This commits with the erasure, so no crash can skip it.

    When SQLite moves a row to another page it may leave bytes behind, which `secure_delete` never finds again.
    """
    tx.state("erasure").set("rewrite_due", True)


def has_fragments(tx: Tx) -> bool:
    return bool(tx.state("erasure").get("rewrite_due"))


def note_rewritten(tx: Tx) -> None:
    tx.state("erasure").set("rewrite_due", None)


def save(database: Path, data_dir: Path) -> None:
    """Bring the data folder's file up to date with the database, which may be of any format."""
    with _file(data_dir) as db:
        db.execute("ATTACH ? AS live", (backup.read_only_uri(database),))
        tables = {name for (name,) in db.execute("SELECT name FROM live.sqlite_master")}
        if "grants" in tables:
            with db:
                db.execute(
                    "DELETE FROM revoked WHERE address IN (SELECT address FROM grants WHERE status != 'revoked')"
                )
                db.execute("INSERT OR IGNORE INTO revoked SELECT address FROM grants WHERE status = 'revoked'")
        if "erasures" in tables:
            with db:
                db.execute(
                    f"""INSERT INTO main.erasures SELECT {_COLUMNS} FROM live.erasures WHERE NOT expired
                        ON CONFLICT DO UPDATE SET reached_copies = 1 WHERE excluded.reached_copies > reached_copies"""
                )


def saved(data_dir: Path) -> tuple[list[Erased], list[str]]:
    """Read the file's erasures, oldest first, and its revoked addresses."""
    with _file(data_dir) as db:
        erased = [_load(row) for row in db.execute(f"SELECT {_COLUMNS} FROM erasures ORDER BY next_key, rowid")]
        return erased, [address for (address,) in db.execute("SELECT address FROM revoked")]


@contextmanager
def _file(data_dir: Path) -> Iterator[sqlite3.Connection]:
    if (file := data_dir / FILE_NAME).exists() and _is_damaged(file):
        log.warning("%s is damaged, and is written anew from the database.", file)
        file.unlink()
    if not file.exists():
        file.touch(mode=0o600)
    with closing(sqlite3.connect(file.absolute().as_uri(), uri=True)) as db:
        db.executescript(_TABLES)
        yield db


def _is_damaged(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(file)) as db:
            return db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        return backup.is_damage(error)


def _load(row: tuple[Any, ...]) -> Erased:
    keys = None if row[3] is None else json.loads(row[3])
    return Erased(row[0], row[1], row[2], keys, bool(row[4]), json.loads(row[5]), bool(row[6]), bool(row[7]))


def _address(conversation: Conversation) -> str:
    """The address that older copies know too."""
    return conversation.first_address or conversation.address
