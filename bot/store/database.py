"""The one SQLite file: durable commits, shared by whatever is waiting to write."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, Self, cast
from urllib.parse import quote

import aiosqlite

from bot.core.clock import Clock
from bot.core.config import Config
from bot.core.errors import CardloopError, ConfigError, StoreError
from bot.core.storage import Migration, P, T, Tx
from bot.kit.background import backoff
from bot.store import backup, schema
from bot.store.schema import error_code, remedy_for
from bot.store.transaction import Transaction

log = logging.getLogger(__name__)

READERS = 3  # so that a slow search does not hold up delivery
LOCK_SECONDS = 5
OLDEST_SQLITE = (3, 35)  # for RETURNING, and ON CONFLICT without a target
# The parts that SQLite can be built without, each with a statement that needs it.
SQLITE_PARTS = {"FTS5": "CREATE VIRTUAL TABLE probe USING fts5 (text)", "JSON": "SELECT * FROM json_each('[]')"}

# secure_delete is always on: queues hold copies of messages, and those must not linger in free pages.
_WRITER_SETTINGS = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY
"""


@dataclass(slots=True)
class _Write:
    work: Callable[[Tx], Any]
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    """Implements `Store`. Each unit of work crosses to a connection's thread once, however many statements it has."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.path, self._config, self._clock = config.database, config, clock
        self._failure: str | None = None
        self._damage: str | None = None
        self._writer: aiosqlite.Connection
        self._readers: asyncio.LifoQueue[aiosqlite.Connection] = asyncio.LifoQueue()
        self._closed = False
        self._waiting: list[_Write] = []
        self._committer: asyncio.Task[None] | None = None
        self._listeners: defaultdict[str, list[Callable[[int], None]]] = defaultdict(list)

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, clock: Clock) -> AsyncIterator[Self]:
        check_sqlite()
        self = cls(config, clock)
        async with AsyncExitStack() as stack:
            try:
                create_folder(config.data_dir)
                if not self.path.exists():
                    self.path.touch(mode=0o600)
                schema.refuse_unknown(self.path)
                self._writer = await stack.enter_async_context(self._connect())
                await self._writer.executescript(_WRITER_SETTINGS)
                await self._on_thread(self._writer, schema.migrate)
                for _ in range(READERS):
                    reader = await stack.enter_async_context(self._connect())
                    await reader.executescript("PRAGMA query_only = ON")
                    self._readers.put_nowait(reader)
            except OSError as error:
                raise StoreError(f"Cannot create {self.path}: {error.strerror}. Check data_dir.") from None
            except sqlite3.Error as error:
                raise self._explain(error) or error from None
            try:
                yield self
            finally:
                if self._committer:
                    await self._committer
                self._closed = True

    @property
    def problem(self) -> str | None:
        """Why writes are failing, while they are; or damage, which no later write mends."""
        return self._damage or self._failure

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def on_snapshot(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN")
                return _run(work, self._transaction(db), *args, **kwargs)

        reader = await self._readers.get()
        try:
            return await self._on_thread(reader, on_snapshot)
        finally:
            self._readers.put_nowait(reader)

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(lambda tx: _run(work, tx, *args, **kwargs), done))
        self._committer = self._committer or asyncio.create_task(self._commit_waiting())
        return await done

    async def persist(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        failures = 0
        while True:
            try:
                return await self.write(work, *args, **kwargs)
            except StoreError:
                failures += 1
                await self._clock.sleep(backoff(failures, longest=10))

    async def migrate(self, feature: str, steps: Sequence[Migration]) -> None:
        """Bring a feature's tables up to date, wholly or not at all. Raises `ConfigError` if its steps are at fault."""
        if not steps or (found := await self.read(schema.version_of, feature)) == len(steps):
            return
        if found > len(steps):
            raise ConfigError(
                f"The data of the feature {feature} was written by a newer version of it (version {found}; this one "
                f"reads up to {len(steps)}). It has not been changed. Upgrade it, or restore an earlier backup."
            )
        if found:
            kept = self.path.parent / backup.FOLDER / f"{quote(feature, safe='')}-{found}.db"
            await asyncio.to_thread(backup.copy, self.path, kept)
        await self.write(schema.migrate_feature, feature, steps)

    async def empty_log(self) -> None:
        """Move the write-ahead log into the file and truncate it, so that it keeps no deleted text."""
        await self._on_thread(self._writer, self._empty_log)

    async def vacuum(self, then: Callable[[Tx], None]) -> None:
        """Rewrite the whole file and empty the log. Writes queue meanwhile, and `then` runs before any of them."""
        await self._on_thread(self._writer, self._vacuum, then)

    def subscribe(self, topic: str, listener: Callable[[int], None]) -> None:
        self._listeners[topic].append(listener)

    async def outside_version(self) -> int:
        """A number that changes when another process commits."""
        return await self._on_thread(self._writer, lambda db: int(db.execute("PRAGMA data_version").fetchone()[0]))

    async def _commit_waiting(self) -> None:
        while self._waiting:
            await asyncio.sleep(0)  # tasks that are ready to run may have writes to add
            group, self._waiting = self._waiting, []
            announced: list[tuple[str, int]] = []
            try:
                announced = await self._on_thread(
                    self._writer, lambda db, group: _commit(db, group, self._transaction(db)), group
                )
                self._note(None)
            except Exception as error:
                self._note(str(error))
                for write in group:
                    write.error = error
            for write in group:
                if write.done.cancelled():
                    continue
                if write.error:
                    write.done.set_exception(write.error)
                else:
                    write.done.set_result(write.result)
            for topic, conversation_id in dict.fromkeys(announced):
                for listener in self._listeners[topic]:
                    asyncio.get_running_loop().call_soon(listener, conversation_id)
        self._committer = None

    def _transaction(self, db: sqlite3.Connection) -> Transaction:
        return Transaction(db, self._config, self._clock)

    def _empty_log(self, db: sqlite3.Connection) -> None:
        for _ in range(3):
            [(blocked, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not blocked:
                return
        raise StoreError(f"Another program is reading {self.path}, so its log keeps old text. Close it and try again.")

    def _vacuum(self, db: sqlite3.Connection, then: Callable[[Tx], None]) -> None:
        try:
            db.executescript("PRAGMA temp_store = FILE; VACUUM")  # or its copy of the whole file would be in memory
        finally:
            db.execute("PRAGMA temp_store = MEMORY")
        self._empty_log(db)
        then(self._transaction(db))

    def _note(self, problem: str | None) -> None:
        if problem != self._failure:
            log.log(logging.ERROR if problem else logging.INFO, "%s", problem or "The database takes writes again.")
        self._failure = problem

    def _connect(self) -> aiosqlite.Connection:
        return aiosqlite.connect(self.path, isolation_level=None, timeout=LOCK_SECONDS)

    async def _on_thread(self, connection: aiosqlite.Connection, work: Callable[..., T], *args: object) -> T:
        if self._closed:  # not a StoreError, which `persist` would wait out
            raise CardloopError("The bot has stopped. Use it inside `async with`.")
        # aiosqlite has no public way to run a function on its thread, which is why its version is capped.
        try:
            return cast(T, await connection._execute(work, connection._conn, *args))  # type: ignore[no-untyped-call]
        except sqlite3.Error as error:
            if explained := self._explain(error):
                if error_code(error) == sqlite3.SQLITE_CORRUPT:
                    self._damage = str(explained)
                raise explained from None
            raise

    def _explain(self, error: sqlite3.Error) -> StoreError | None:
        remedy = remedy_for(error)
        return StoreError(f"Cannot use the database {self.path}: {error}. {remedy}.") if remedy else None


def check_sqlite() -> None:
    """Raise `StoreError` if the SQLite library that this Python uses cannot run the bot."""
    missing = []
    with closing(sqlite3.connect(":memory:")) as db:
        for part, statement in SQLITE_PARTS.items():
            try:
                db.execute(statement)
            except sqlite3.OperationalError:
                missing.append(part)
    if missing or sqlite3.sqlite_version_info < OLDEST_SQLITE:
        built = f", built without {' and '.join(missing)}" if missing else ""
        raise StoreError(
            f"This Python uses SQLite {sqlite3.sqlite_version}{built}. Cardloop needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later, with {' and '.join(SQLITE_PARTS)}. "
            "Upgrade the system's SQLite library, or install Cardloop again on a Python that brings its own: "
            "add --managed-python --reinstall to `uv tool install`, or use the Docker image."
        )


def create_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create the folder {folder}: {error.strerror}. Set data_dir to another.") from None


def _run(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return work(*args, **kwargs)
    except StopIteration as error:  # no future can carry it, so its waiter would hang
        raise RuntimeError("A unit of work raised StopIteration.") from error


def _commit(db: sqlite3.Connection, group: list[_Write], tx: Transaction) -> list[tuple[str, int]]:
    """One transaction and one fsync for the group. A unit that fails is undone alone."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        for write in group:
            announced = len(tx.announced)
            db.execute("SAVEPOINT unit")
            try:
                write.result = write.work(tx)
            except Exception as error:
                if remedy_for(error) or not db.in_transaction:
                    raise
                db.execute("ROLLBACK TO unit")
                del tx.announced[announced:]
                write.error = error
            db.execute("RELEASE unit")
        for read in tx.last_reads:
            read()
    return tx.announced
