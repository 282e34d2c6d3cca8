"""Carries erasures to the copies of the database in `backups/`. Everything here blocks.

A copy keeps its format, so that the version which wrote it can still use it. This code therefore does not work out what
an erasure takes. It follows one rule: of that conversation, a copy may hold only text that the live database holds.
"""

import hashlib
import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from bot.core.events import EventType
from bot.store import backup
from bot.store.removals import Erased
from bot.store.schema import APPLICATION_ID

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()
_function_numbers = count()
_AMONG = "IN (SELECT value FROM json_each(?))"
_WITHOUT_WORDS = {
    *("conversations", "addresses", "people", "grants", "pairings", "seen", "usage", "erasures"),
    *("links", "link_codes", "link_guesses", "profile_removals", "profile_queue"),
}
_CONTEXT = {"projection", "turns"}  # a part of these would be a broken context
_EXPIRING = {"archives", "tasks", *_CONTEXT}
# Rows of these tables can hold a conversation's words without bearing its id.
_REACH = {
    "outbox": "true",
    "profile_entries": """owner IN ('#' || :id, :address)
                          OR owner IN (SELECT person FROM {schema}.links WHERE address = :address)""",
    "state": """conversation_id = :id OR (conversation_id = 0 AND owner NOT GLOB 'adapter:*'
                AND owner NOT IN ('groups', 'operations', 'recall', 'workspace'))""",
}


def erase(database: Path, erasures: Sequence[Erased]) -> None:
    """Repeat erasures that `database` has committed. It is safe to run again."""

    def work(db: sqlite3.Connection) -> bool:
        changed, cleaned = False, set[str]()
        for erased in erasures:
            if not (here := _conversation(db, "main", erased.address)):
                continue
            if erased.expired:
                query = f"SELECT key FROM main.events WHERE key {_AMONG} AND +conversation_id = ?"
                changed |= _expire(db, here, erased.address, db.execute(query, (json.dumps(erased.keys), here)))
            elif erased.address not in cleaned:
                gone = _not_live(db, here)
                if erased.among(gone) or not erased.keys_stay:  # an old erasure may have come before this copy
                    _drop(db, here, erased.address, gone, _tables(db, "main"))
                    cleaned.add(erased.address)
        return changed or bool(cleaned)

    _in_each_copy(database, work)


def expire(database: Path, namespace: str, kind: EventType, before: int) -> None:
    """Remove events by age, which reaches those that only a copy has."""

    def work(db: sqlite3.Connection) -> bool:
        query = """SELECT key FROM main.events WHERE conversation_id = ? AND time < ? AND namespace = ? AND type = ?
                   AND json_extract(details, '$.starred') IS NOT 1"""
        changed = False
        for here, address in db.execute("SELECT id, address FROM main.conversations").fetchall():
            changed |= _expire(db, here, address, db.execute(query, (here, before, namespace, kind.value)))
        return changed

    try:
        _in_each_copy(database, work)
    except (OSError, sqlite3.Error) as error:
        log.warning("Expiry has not reached every copy in %s, and will try again: %s.", backup.FOLDER, error)


def _in_each_copy(database: Path, work: Callable[[sqlite3.Connection], bool]) -> None:
    """`work` says whether the copy must be rewritten. A copy that cannot be cleaned is deleted."""
    for file in _copies(database):
        try:
            with _one_at_a_time, closing(sqlite3.connect(file.absolute().as_uri(), uri=True)) as db:
                db.executescript("PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON")
                db.execute("ATTACH ? AS live", (backup.read_only_uri(database),))
                with db:
                    changed = work(db)
                if changed:
                    db.executescript("DETACH live; VACUUM")
        except sqlite3.Error as error:
            if not hasattr(error, "sqlite_errorcode"):  # a fault of this code, and no damage to the copy
                raise
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise sqlite3.OperationalError(f"another program is using {file}") from None
            log.warning("Deleting %s, because erased messages cannot be taken out of it: %s.", file, error)
            for ending in reversed(backup.ENDINGS):
                Path(f"{file}{ending}").unlink(missing_ok=True)


def _copies(database: Path) -> list[Path]:
    """Those that a restore set aside, however damaged, and every other database of ours in the folder."""
    folder = database.parent / backup.FOLDER
    backup.wait_for_unfinished(folder)  # it may have read the database before the erasure
    set_aside = {file.with_name(database.name) for file in folder.glob(f"replaced-*/{database.name}*")}
    others = (file for file in folder.rglob("*") if backup.SCRATCH_PREFIX not in str(file.relative_to(folder)))
    # Opening and closing a link to the live file would drop this process's locks on it.
    files = (file for file in others if file.is_file() and not file.is_symlink() and not file.samefile(database))
    return sorted(set_aside.union(filter(_is_ours, files)))


def _is_ours(file: Path) -> bool:
    with suppress(PermissionError), file.open("rb") as opened:
        header = opened.read(72)
        return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID.to_bytes(4)
    return False


def _conversation(db: sqlite3.Connection, schema: str, address: str) -> int | None:
    """By any address that it has had. Its id may differ from one database to the next."""
    query = f"""SELECT conversation_id FROM {schema}.addresses WHERE address = ?1 OR address IN (
                    SELECT b.address FROM live.addresses a JOIN live.addresses b USING (conversation_id)
                    WHERE a.address = ?1) ORDER BY address != ?1"""
    return next((int(here) for (here,) in db.execute(query, (address,)).fetchall()), None)


def _not_live(db: sqlite3.Connection, here: int) -> list[int]:
    """The keys of the events that the live database lacks, or has with something cut out."""
    rows = db.execute(
        """SELECT old.key, old.content IS new.content, old.details, new.details
           FROM main.events old LEFT JOIN live.events new USING (key)
           WHERE old.conversation_id = ? AND (old.content IS NOT new.content OR old.details IS NOT new.details)""",
        (here,),
    )
    return [key for key, same, old, new in rows if not (same and set(_texts([old])) <= set(_texts([new])))]


def _expire(db: sqlite3.Connection, here: int, address: str, found: Iterable[tuple[int]]) -> bool:
    if keys := [key for (key,) in found]:
        _drop(db, here, address, keys, _EXPIRING)
    return bool(keys)


def _drop(db: sqlite3.Connection, here: int, address: str, keys: Sequence[int], cut_back: Collection[str]) -> None:
    """Delete events with their rows in other tables, and from the tables `cut_back` all that is no longer live."""
    tables, listed = _tables(db, "main"), json.dumps(keys)
    for table, columns in tables.items():
        if table in _CONTEXT:
            db.execute(f"DELETE FROM main.{table} WHERE conversation_id = ?", (here,))
        elif table not in _WITHOUT_WORDS:
            if columns.get("key") == "INTEGER" and "conversation_id" in columns:
                db.execute(f'DELETE FROM main."{table}" WHERE key {_AMONG} AND conversation_id = ?', (listed, here))
            if table != "events" and table in cut_back:
                _cut_back(db, table, columns, here, address)
    if "searchable" in tables:
        db.execute(f"DELETE FROM main.search_terms WHERE rowid {_AMONG}", (listed,))
        db.execute("INSERT INTO main.search_terms (search_terms) VALUES ('optimize')")  # or deleted terms stay


def _cut_back(db: sqlite3.Connection, table: str, columns: dict[str, str], here: int, address: str) -> None:
    """Delete the conversation's rows that hold any text which its live rows do not."""
    if not (wordy := ", ".join(f'"{name}"' for name, kind in columns.items() if kind not in ("INTEGER", "REAL"))):
        return
    reach = _REACH.get(table, "conversation_id = :id" if "conversation_id" in columns else "true")
    live: set[object] = set()
    if table in _tables(db, "live"):
        where = {"id": _conversation(db, "live", address), "address": address}
        for row in db.execute(f'SELECT * FROM live."{table}" WHERE {reach.format(schema="live")}', where):
            live.update(_texts(row))
    # SQLite refuses to redefine a function while a statement is open, and the search index keeps one open.
    is_live = f"is_live_{next(_function_numbers)}"
    db.create_function(is_live, -1, lambda *values: live.issuperset(_texts(values)))
    query = f'DELETE FROM main."{table}" WHERE ({reach.format(schema="main")}) AND NOT {is_live}({wordy})'
    db.execute(query, {"id": here, "address": address})


def _tables(db: sqlite3.Connection, schema: str) -> dict[str, dict[str, str]]:
    """Each ordinary table's columns, with their types. Those that make up a virtual table are left out."""
    rows = db.execute(f"SELECT name, rootpage FROM {schema}.sqlite_master WHERE type = 'table'").fetchall()
    internal = ("sqlite_", *(f"{name}_" for name, page in rows if not page))
    return {
        name: dict(db.execute("SELECT name, upper(type) FROM pragma_table_info(?, ?)", (name, schema)))
        for name, page in rows
        if page and not name.startswith(internal)
    }


def _texts(values: Iterable[object]) -> Iterator[object]:
    """All that the values say. JSON is taken apart, since a migration may have added fields to it."""
    for value in values:
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, dict):
            yield from _texts([*value, *value.values()])
        elif isinstance(value, list):
            yield from _texts(value)
        elif isinstance(value, bytes):
            yield hashlib.blake2b(value).digest()
        elif value:
            yield value
