"""The record of what was erased and who was revoked, which a restore must not undo. It holds no words.

The database has it, and so has a small file beside the database, since a restore often replaces one that is ruined.
"""

import json
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.core.storage import Db
from bot.store import backup, events

FILE_NAME = "removals.db"
_COLUMNS = "id, address, next_key, keys, expired, reached_copies"
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS erasures ({_COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE IF NOT EXISTS revoked (address TEXT PRIMARY KEY);
"""


@dataclass(frozen=True, slots=True)
class Erased:
    id: str
    address: str
    next_key: int
    """Events from this key on came afterwards."""
    keys: Sequence[int] | None
    """None for the whole conversation."""
    expired: bool
    reached_copies: bool = False


def note_erasure(db: Db, address: str, keys: Sequence[int] | None, expired: bool) -> None:
    add(db, Erased(uuid.uuid4().hex, address, events.next_key(db), keys, expired))


def add(db: Db, erased: Erased) -> None:
    keys = None if erased.keys is None else json.dumps(erased.keys)
    row = (erased.id, erased.address, erased.next_key, keys, erased.expired, erased.reached_copies)
    db.execute(f"INSERT OR REPLACE INTO erasures ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", row)


def ids(db: Db) -> set[str]:
    return {erasure_id for (erasure_id,) in db.execute("SELECT id FROM erasures")}


def owed_to_copies(db: Db) -> list[Erased]:
    return [_load(row) for row in db.execute(f"SELECT {_COLUMNS} FROM erasures WHERE NOT reached_copies")]


def note_reached_copies(db: Db, done: Iterable[Erased]) -> None:
    """An expiry need not be remembered any longer: in a restored database the same events expire again."""
    for erased in done:
        query = "DELETE FROM erasures" if erased.expired else "UPDATE erasures SET reached_copies = 1"
        db.execute(f"{query} WHERE id = ?", (erased.id,))


def save(database: Path) -> None:
    """Bring the file up to date with the database, which may be of any format."""
    with _file(database.parent) as db:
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
    """The file's erasures, oldest first, and its revoked addresses."""
    with _file(data_dir) as db:
        erased = [_load(row) for row in db.execute(f"SELECT {_COLUMNS} FROM erasures ORDER BY next_key, rowid")]
        return erased, [address for (address,) in db.execute("SELECT address FROM revoked")]


@contextmanager
def _file(data_dir: Path) -> Iterator[sqlite3.Connection]:
    if not (file := data_dir / FILE_NAME).exists():
        file.touch(mode=0o600)
    with closing(sqlite3.connect(file.absolute().as_uri(), uri=True)) as db:
        db.executescript(_TABLES)
        yield db


def _load(row: tuple[Any, ...]) -> Erased:
    return Erased(row[0], row[1], row[2], None if row[3] is None else json.loads(row[3]), bool(row[4]), bool(row[5]))
