"""Numbered migrations. Each commits together with its version, so an upgrade survives interruption."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from bot.core.errors import ConfigError, StoreError
from bot.core.storage import Migration, Tx
from bot.store import backup, old_provenance

log = logging.getLogger(__name__)

APPLICATION_ID = 0x43644C70  # "CdLp"
_CONVERSIONS = {10: old_provenance.fill_in}
"""What a migration does to the rows after its SQL has run, where SQL cannot do it."""


def migrations() -> dict[int, str]:
    scripts = (file for file in (files("bot.store") / "migrations").iterdir() if file.name.endswith(".sql"))
    return dict(sorted((int(file.name[:4]), file.read_text(encoding="utf-8")) for file in scripts))


def refuse_unknown(path: Path) -> None:
    """Raise `StoreError` for another program's database or a newer version's.

    Looks through a read-only connection, so a file that this version must not use is left as it is.
    """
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


def version_of(tx: Tx, feature: str) -> int:
    """How many of its migrations the feature has run."""
    return sum(
        version for (version,) in tx.execute("SELECT version FROM feature_versions WHERE feature = ?", [feature])
    )


def migrate_feature(tx: Tx, feature: str, steps: Sequence[Migration]) -> None:
    """Run the steps that this database has not had. Another process may have run some since they were found due."""
    done = version_of(tx, feature)
    for number, step in enumerate(steps[done:], done + 1):
        try:
            if isinstance(step, str):
                for statement in _statements(step):
                    tx.execute(statement)
            else:
                step(tx)
        except (Exception, SystemExit) as error:
            if remedy_for(error):  # the disk or the file is at fault, and not the step
                raise
            raise ConfigError(
                f"Migration {number} of the feature {feature} failed ({type(error).__name__}: {error}). "
                "Its data has not been changed."
            ) from error
        tx.execute("INSERT OR REPLACE INTO feature_versions VALUES (?, ?)", (feature, number))


def _back_up(db: sqlite3.Connection, version: int) -> None:
    if file := db.execute("PRAGMA database_list").fetchone()[2]:
        backup.copy(Path(file), kept := Path(file).parent / backup.FOLDER / f"format-{version}.db")
        log.warning("Upgrading the database. A copy of it as it was is in %s", kept)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _statements(script: str) -> Iterator[str]:
    """Split a script. `executescript` would commit first, and so give up the lock under which the version was read."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    if statement:
        yield statement.removesuffix(";")  # a last comment, or something unfinished for SQLite to refuse


_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space",
    sqlite3.SQLITE_IOERR: "Check that the disk has free space and works",
    sqlite3.SQLITE_BUSY: "Close the other program that is writing to it",
    sqlite3.SQLITE_PROTOCOL: "Close the other program that is writing to it",
    sqlite3.SQLITE_READONLY: "Give this user write access to the file and its folder",
    sqlite3.SQLITE_CANTOPEN: "Give this user access to the file and its folder",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup",
    sqlite3.SQLITE_NOTADB: "Restore it from a backup, or set data_dir to a different folder",
}


def error_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def remedy_for(error: BaseException) -> str | None:
    """None for an error in the work itself rather than in the file or the disk."""
    return _REMEDIES.get(error_code(error))
