"""Copies and checks the database through a read-only connection, so neither migrates it or holds up a running bot."""

import fcntl
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from bot.core.errors import StoreError

FOLDER = "backups"
ENDINGS = ("", "-wal", "-shm", "-journal")
"""Of a database's file, and of those that SQLite keeps beside it."""
SCRATCH_PREFIX = ".backup-"


def read_only_uri(database: Path) -> str:
    return f"{database.absolute().as_uri()}?mode=ro"


def read_only(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(read_only_uri(database), uri=True))


def copy(database: Path, target: Path) -> None:
    """Copy a data folder's database. `target` is private, and appears whole or not at all."""
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with scratch_folder(database.parent, inside=target.parent) as scratch:
            write_copy(database, partial := scratch / "partial")
            partial.replace(target)
            sync(target.parent)
    except (OSError, sqlite3.Error) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise StoreError(
            f"Cannot back up {database} to {target}: {why}. The database is unchanged. "
            "Check that the folder can be written to and has room; `cardloop doctor` checks the database."
        ) from None


def write_copy(database: Path, target: Path) -> None:
    """Write a private copy to disk. Free pages, which may hold erased text, are left behind."""
    target.touch(mode=0o600)
    with read_only(database) as db:
        db.execute("VACUUM INTO ?", [str(target.absolute())])
    sync(target)


@contextmanager
def scratch_folder(data_dir: Path, inside: Path) -> Iterator[Path]:
    """A private folder for unfinished copies. If this process is killed, `remove_unfinished` finds it."""
    remove_unfinished(data_dir)
    scratch = inside.absolute() / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
    link = data_dir / f"{scratch.name}.link"
    with ExitStack() as stack:
        with _locked(data_dir):  # so that nobody takes it for abandoned before it is locked
            link.symlink_to(scratch)
            stack.callback(link.unlink, missing_ok=True)
            scratch.mkdir(mode=0o700)
            stack.enter_context(_locked(scratch))
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield scratch


def remove_unfinished(data_dir: Path) -> None:
    """Remove what killed backups, upgrades and restores have left, wherever they were writing."""
    pattern = f"{SCRATCH_PREFIX}*"
    with _locked(data_dir):
        for path in [*data_dir.glob(pattern), *(data_dir / FOLDER).glob(pattern)]:
            scratch = path.readlink() if path.is_symlink() else path
            with suppress(BlockingIOError):  # it is still being written
                if scratch.name == path.name.removesuffix(".link"):
                    with suppress(FileNotFoundError, NotADirectoryError), _locked(scratch, wait=False):
                        shutil.rmtree(scratch)
                path.unlink(missing_ok=True)


def wait_for_unfinished(folder: Path) -> None:
    """Return once the backups that are being written into the folder have their names."""
    for scratch in list(folder.rglob(f"{SCRATCH_PREFIX}*")):
        with suppress(FileNotFoundError, NotADirectoryError), _locked(scratch):
            pass


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def damage(database: Path) -> str | None:
    """The first fault that SQLite finds in it. This reads the whole file."""
    try:
        with read_only(database) as db:
            [verdict] = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())


def is_damage(error: sqlite3.Error) -> bool:
    """Whether the file itself is at fault, rather than a lock, a permission or the disk."""
    return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Lock a folder. The operating system frees the lock when the process dies."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
