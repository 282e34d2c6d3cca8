"""Numbered migrations. Each commits together with its version, so an upgrade survives interruption."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from bot.core.errors import StoreError
from bot.store import backup, old_files, old_provenance

log = logging.getLogger(__name__)

APPLICATION_ID = 0x43644C70  # "CdLp"
_CONVERSIONS = {10: old_provenance.fill_in, 13: old_files.fill_in}
"""What a migration does to the rows after its SQL has run, where SQL cannot do it."""


def migrations() -> dict[int, str]:
    scripts = (file for file in (files("bot.store") / "migrations").iterdir() if file.name.endswith(".sql"))
    return dict(sorted((int(file.name[:4]), file.read_text(encoding="utf-8")) for file in scripts))


def refuse_unknown(path: Path) -> None:
    """Looks through a read-only connection, so a file that this version must not use is left as it is."""
    with backup.read_only(path) as db:
        [(version, application, tables)] = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        )
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database. Set data_dir to a different folder.")
    if version > (latest := max(migrations())):
        raise StoreError(
            f"{path} was written by a newer Cardloop (format {version}; this one reads up to {latest}). "
            "It has not been changed. Upgrade Cardloop, or restore a backup from before the upgrade."
        )


def upgrade_copy(path: Path) -> None:
    """Migrate a copy of a database, which needs no backup of its own."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        migrate(db, back_up=False)


def migrate(db: sqlite3.Connection, back_up: bool = True) -> None:
    found = _version(db)
    for version, script in migrations().items():
        if _version(db) >= version:
            continue
        with db:
            db.execute("BEGIN IMMEDIATE")
            if _version(db) >= version:  # another process got here first
                continue
            if back_up and found and _version(db) == found:  # under the lock, so that the copy lacks nothing
                _back_up(db, found)
            for statement in _statements(script):
                db.execute(statement)
            if found and version in _CONVERSIONS:
                _CONVERSIONS[version](db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {version}")


def _back_up(db: sqlite3.Connection, version: int) -> None:
    if file := db.execute("PRAGMA database_list").fetchone()[2]:
        backup.copy(Path(file), kept := Path(file).parent / backup.FOLDER / f"format-{version}.db")
        log.warning("Upgrading the database. A copy of it as it was is in %s", kept)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and so give up the lock under which the version was read."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
