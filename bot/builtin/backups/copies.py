"""Carries erasures to the copies of the database in `backups/`. Everything here blocks.

A copy keeps its format, so that the version which wrote it can still use it. This code therefore does not work out what
an erasure takes. It follows one rule: of that conversation, a copy may hold only text that the live database holds.
"""

import hashlib
import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from bot import EventType, Feature
from bot.builtin.backups.removals import Erased
from bot.builtin.backups.restorable import Restorable
from bot.builtin.search import index
from bot.store import backup
from bot.store.schema import APPLICATION_ID

log = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()
_function_numbers = count()
_AMONG = "IN (SELECT value FROM json_each(?))"
_NUMBERS = ("INTEGER", "REAL")
_CONTEXT = {"projection", "turns"}  # a part of these would be a broken context
_WITHOUT_WORDS = {
    *("conversations", "addresses", "people", "grants", "pairings", "seen", "erasures", "feature_versions"),
    *("links", "link_codes", "link_guesses"),
}
_STATE_WITHOUT_WORDS = ("groups", "operations")
_STATE_ROWS = """conversation_id = :id OR (conversation_id = 0 AND owner NOT GLOB 'adapter:*'
                 AND owner NOT IN (SELECT value FROM json_each(:state_without_words)))"""


@dataclass(frozen=True, slots=True)
class Layout:
    """Where the database keeps people's words, as the kernel and the `Restorable` features tell it."""

    without_words: Collection[str]
    state_without_words: Sequence[str]
    expiring: Collection[str]
    rows_of_conversation: Mapping[str, str]

    @classmethod
    def of(cls, features: Sequence[Feature]) -> Self:
        told = [feature for feature in features if isinstance(feature, Restorable)]
        rows = {table: condition for each in told for table, condition in each.rows_of_conversation.items()}
        return cls(
            without_words=_WITHOUT_WORDS.union(*(each.tables_without_words for each in told)),
            state_without_words=[*_STATE_WITHOUT_WORDS, *(each.name for each in told if each.state_without_words)],
            expiring={"archives"}.union(*(each.expiring_tables for each in told)),
            rows_of_conversation=rows | {"outbox": "true", "state": _STATE_ROWS},
        )


def erase(database: Path, layout: Layout, erasures: Sequence[Erased]) -> None:
    """Repeat erasures that `database` has committed. It is safe to run again."""

    def work(db: sqlite3.Connection) -> bool:
        found = [
            (erased, _Cleaner(db, layout, conversation_id, erased.address))
            for erased in erasures
            if (conversation_id := _conversation(db, "main", erased.address))
        ]
        for erased, cleaner in found:  # first, while the copy has the events that name the turns
            cleaner.drop_jobs(erased)
        changed, cleaned = False, set[str]()
        for erased, cleaner in found:
            if erased.expired:
                changed |= cleaner.expire(f"key {_AMONG} AND +conversation_id = ?", json.dumps(erased.keys))
                cleaner.add_outlines(erased.keys or ())
            elif erased.address not in cleaned:
                gone = cleaner.not_live()
                if erased.among(gone) or not erased.keys_stay:  # an old erasure may have come before this copy
                    cleaner.drop(gone, cut_back=_tables(db, "main"))
                    cleaned.add(erased.address)
        return changed or bool(cleaned)

    _in_each_copy(database, work)


def expire(database: Path, layout: Layout, namespace: str, kind: EventType, before: int) -> None:
    """Remove the events of that namespace and type that are older than `before`."""

    def work(db: sqlite3.Connection) -> bool:
        is_old = """time < ? AND namespace = ? AND type = ? AND json_extract(details, '$.starred') IS NOT 1
                    AND conversation_id = ?"""
        changed = False
        for conversation_id, address in db.execute("SELECT id, address FROM main.conversations").fetchall():
            changed |= _Cleaner(db, layout, conversation_id, address).expire(is_old, before, namespace, kind.value)
        return changed

    try:
        _in_each_copy(database, work)
    except (OSError, sqlite3.Error) as error:
        log.warning("Expiry has not reached every copy in %s, and will try again: %s.", backup.FOLDER, error)


@dataclass(frozen=True, slots=True)
class _Cleaner:
    """Deletes one conversation's rows from the copy `main`, to which the database is attached as `live`."""

    db: sqlite3.Connection
    layout: Layout
    conversation_id: int
    address: str

    def not_live(self) -> list[int]:
        """The keys of the events that the live database lacks, or has with something cut out."""
        rows = self.db.execute(
            """SELECT old.key, old.content IS new.content, old.details, new.details
               FROM main.events old LEFT JOIN live.events new USING (key)
               WHERE old.conversation_id = ? AND (old.content IS NOT new.content OR old.details IS NOT new.details)""",
            (self.conversation_id,),
        )
        return [key for key, same, old, new in rows if not (same and set(_texts([old])) <= set(_texts([new])))]

    def expire(self, condition: str, *values: object) -> bool:
        """Drop the events that meet the condition, whose last parameter is the conversation. Says if there were any."""
        rows = self.db.execute(f"SELECT key FROM main.events WHERE {condition}", (*values, self.conversation_id))
        if keys := [key for (key,) in rows]:
            self.drop(keys, cut_back=self.layout.expiring)
        return bool(keys)

    def add_outlines(self, keys: Sequence[int]) -> None:
        """Copy what the live database keeps of these expired events, so that /forget finds their copies."""
        if "outlines" in _tables(self.db, "main"):
            listed = json.dumps(keys)
            self.db.execute(
                f"""INSERT OR REPLACE INTO main.outlines SELECT key, ?, type, time, turn, sender, source_id
                    FROM live.outlines WHERE key {_AMONG}""",
                (self.conversation_id, listed),
            )
            query = f"INSERT OR REPLACE INTO main.excerpts SELECT * FROM live.excerpts WHERE source {_AMONG}"
            self.db.execute(query, (listed,))

    def drop(self, keys: Sequence[int], cut_back: Collection[str]) -> None:
        """Delete events with their rows in other tables, and from the tables `cut_back` all that is no longer live."""
        db, tables, listed = self.db, _tables(self.db, "main"), json.dumps(keys)
        keyed = self._with_search_keys(tables)
        for table, columns in tables.items():
            if table in _CONTEXT:
                db.execute(f"DELETE FROM main.{table} WHERE conversation_id = ?", (self.conversation_id,))
            elif table not in self.layout.without_words:
                if columns.get("key") == "INTEGER" and "conversation_id" in columns:
                    query = f'DELETE FROM main."{table}" WHERE key {_AMONG} AND conversation_id = ?'
                    db.execute(query, (listed, self.conversation_id))
                if table != "events" and table in cut_back:
                    self._cut_back(table, columns)
        if "searchable" in tables:
            db.execute(f"DELETE FROM main.search_terms WHERE rowid {_AMONG}", (listed,))
            unkeyed = json.dumps(list(keyed - self._with_search_keys(tables)))
            query = f"SELECT rowid, terms FROM main.search_terms WHERE rowid {_AMONG}"
            rows = [(index.without_keys(terms), key) for key, terms in db.execute(query, (unkeyed,))]
            db.executemany("UPDATE main.search_terms SET terms = ? WHERE rowid = ?", rows)
            db.execute("INSERT INTO main.search_terms (search_terms) VALUES ('optimize')")  # or deleted terms stay

    def drop_jobs(self, erased: Erased) -> None:
        """Delete the jobs that the erasure took, with or without a text, if the copy was made before it."""
        db = self.db
        if erased.expired or erased.keys_stay or "jobs" not in _tables(db, "main"):
            return
        if db.execute("SELECT 1 FROM main.erasures WHERE id = ?", (erased.id,)).fetchone():
            return
        if erased.keys is None:
            db.execute("DELETE FROM main.jobs WHERE conversation_id = ?", (self.conversation_id,))
            return
        db.execute(
            f"""DELETE FROM main.jobs WHERE (turn {_AMONG} OR turn IN (SELECT turn FROM main.events WHERE key {_AMONG}))
                AND NOT EXISTS (SELECT 1 FROM live.events e WHERE e.turn = jobs.turn AND e.type != ?)""",
            (json.dumps(erased.keys), json.dumps(erased.keys), EventType.INPUT.value),
        )

    def _with_search_keys(self, tables: Collection[str]) -> set[int]:
        query = "SELECT key FROM main.search_keys WHERE conversation_id = ?"
        return {key for (key,) in self.db.execute(query, (self.conversation_id,))} if "search_keys" in tables else set()

    def _cut_back(self, table: str, columns: dict[str, str]) -> None:
        """Delete the conversation's rows that hold any text which its live rows do not."""
        # A job that has run since must stay if it can, for the sake of the row that waits for it, such as a reminder.
        with_words = ["text"] if table == "jobs" else [name for name in columns if columns[name] not in _NUMBERS]
        if not with_words:
            return
        db, has_live = self.db, table in _tables(self.db, "live")
        condition = self.layout.rows_of_conversation.get(table)
        if not condition or not self._fits(condition, table, ["main", "live"] if has_live else ["main"]):
            condition = "conversation_id = :id" if "conversation_id" in columns else "true"
        live: set[object] = set()
        if has_live:
            for row in db.execute(f'SELECT * FROM live."{table}" WHERE {condition}', self._parameters("live")):
                live.update(_texts(row))
        # SQLite refuses to redefine a function while a statement is open, and the search index keeps one open.
        is_live = f"is_live_{next(_function_numbers)}"
        db.create_function(is_live, -1, lambda *values: live.issuperset(_texts(values)))
        quoted = ", ".join(f'"{name}"' for name in with_words)
        query = f'DELETE FROM main."{table}" WHERE ({condition}) AND NOT {is_live}({quoted})'
        db.execute(query, self._parameters("main"))

    def _fits(self, condition: str, table: str, schemas: Iterable[str]) -> bool:
        """Whether a feature's condition can be run. An older copy may lack a column, and must not be lost for that."""
        try:
            for schema in schemas:
                self.db.execute(f'SELECT 1 FROM {schema}."{table}" WHERE {condition} LIMIT 0', self._parameters(schema))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return False
        return True

    def _parameters(self, schema: str) -> dict[str, object]:
        linked = self.db.execute(f"SELECT person FROM {schema}.links WHERE address = ?", (self.address,)).fetchone()
        return {
            "id": self.conversation_id if schema == "main" else _conversation(self.db, schema, self.address),
            "person": linked[0] if linked else self.address,
            "state_without_words": json.dumps(self.layout.state_without_words),
        }


def _in_each_copy(database: Path, work: Callable[[sqlite3.Connection], bool]) -> None:
    """Run `work` on each copy, and rewrite those that it says it changed. One that cannot be cleaned is deleted."""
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
    """The copies that a restore set aside, however damaged, and every other database of ours in the folder."""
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
    """Find a conversation by any address that it has had. Its id may differ from one database to the next."""
    query = f"""SELECT conversation_id FROM {schema}.addresses WHERE address = ?1 OR address IN (
                    SELECT b.address FROM live.addresses a JOIN live.addresses b USING (conversation_id)
                    WHERE a.address = ?1) ORDER BY address != ?1"""
    return next((int(found) for (found,) in db.execute(query, (address,)).fetchall()), None)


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
