"""Copies and checks the database through a read-only connection, so neither migrates it or holds up a running bot."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from bot.core.errors import StoreError

FOLDER = "backups"


def read_only(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True))


def copy(database: Path, target: Path) -> None:
    """`target` is private, and appears whole or not at all. Free pages, which may hold erased text, are left behind."""
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as scratch, read_only(database) as db:
            (partial := Path(scratch, "partial")).touch(mode=0o600)
            db.execute("VACUUM INTO ?", [str(partial.absolute())])
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)
    except (OSError, sqlite3.Error) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise StoreError(
            f"Cannot back up {database} to {target}: {why}. The database is unchanged. "
            "Check that the folder can be written to and has room; `cardloop doctor` checks the database."
        ) from None


def conversations_in(database: Path) -> set[int]:
    with read_only(database) as db:
        return {number for (number,) in db.execute("SELECT id FROM conversations")}


def damage(database: Path) -> str | None:
    """The first fault that SQLite finds in it. This reads the whole file."""
    try:
        with read_only(database) as db:
            [verdict] = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())
