import asyncio
import contextlib
import random
import sqlite3

import pytest

from bot.core.config import Config
from bot.core.errors import StoreError
from bot.core.events import Event, EventType
from bot.kit.text import format_key, parse_key
from bot.store import database, events, schema, state
from bot.store.database import Database
from bot.testing import FakeClock, until


def said(text, **fields):
    return Event(EventType.INPUT, 0, text, **fields)


def outside(folder, script):
    with contextlib.closing(sqlite3.connect(folder / "cardloop.db")) as db:
        db.executescript(script)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def store(tmp_path, clock):
    async with Database.open(Config(data_dir=tmp_path), clock) as store:
        yield store


async def test_commits_are_durable_and_the_file_is_private(store):
    settings = await store.write(
        lambda db: db.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous").fetchone()
    )
    assert settings == ("wal", 2)
    assert store.path.stat().st_mode & 0o077 == 0


async def test_concurrent_writes_share_a_commit_and_fail_alone(store):
    statements, heard = [], []
    await store.write(lambda db: db._db.set_trace_callback(statements.append))
    statements.clear()
    store.subscribe("topic", heard.append)

    def work(db, number):
        state.put(db, 0, "test", str(number), number)
        db.announce("topic", number)
        if number == 7:
            raise KeyError(number)

    results = await asyncio.gather(*(store.write(work, number) for number in range(20)), return_exceptions=True)
    others = [number for number in range(20) if number != 7]
    assert [number for number, result in enumerate(results) if result is None] == others
    assert statements.count("COMMIT") == 1
    assert await until(lambda: heard) == others
    assert await store.read(state.get, 0, "test", "7") is None
    assert await store.read(state.get, 0, "test", "8") == 8


async def test_events_never_change_and_keys_are_not_shared(store):
    event = await store.write(events.append, 1, said("original"))
    with pytest.raises(sqlite3.IntegrityError, match="never change"):
        await store.write(lambda db: db.execute("UPDATE events SET content = 'forged'"))
    with pytest.raises(sqlite3.IntegrityError):
        await store.write(events.append, 1, said("again", key=event.key))
    assert (await store.read(events.get, 1, [event.key]))[event.key].content == "original"
    assert await store.read(events.get, 2, [event.key]) == {}


async def test_keys_rise_whatever_the_clock_does(tmp_path, clock):
    rng, keys = random.Random(1), []
    for _ in range(5):
        async with Database.open(Config(data_dir=tmp_path), clock) as store:
            for _ in range(20):
                clock.advance(rng.choice([0, 0, 1, -3600, 3600]))
                keys.append((await store.write(events.append, 1, said("x"))).key)
            await store.write(lambda db: db.execute("DELETE FROM events").close())
    assert keys == sorted(set(keys))
    assert [parse_key(f"[evt_{format_key(key).upper()}|agent_output]") for key in keys] == keys


@pytest.mark.parametrize("text", ["", "0", "-1a", "xyz", "8000000000000000", "1a 2b"])
def test_what_is_not_a_key(text):
    assert parse_key(text) is None


async def test_a_newer_database_is_refused_untouched(tmp_path, clock):
    async with Database.open(Config(data_dir=tmp_path), clock):
        pass
    outside(tmp_path, "PRAGMA user_version = 9999")
    before = (tmp_path / "cardloop.db").read_bytes()
    with pytest.raises(StoreError, match=r"newer Cardloop.*Upgrade"):
        await Database.open(Config(data_dir=tmp_path), clock).__aenter__()
    assert (tmp_path / "cardloop.db").read_bytes() == before


async def test_a_file_that_is_not_ours_is_refused(tmp_path, clock):
    outside(tmp_path, "CREATE TABLE recipes (name)")
    with pytest.raises(StoreError, match="another program's"):
        await Database.open(Config(data_dir=tmp_path), clock).__aenter__()
    (tmp_path / "cardloop.db").write_text("not a database at all, " * 50)
    with pytest.raises(StoreError, match="backup"):
        await Database.open(Config(data_dir=tmp_path), clock).__aenter__()


def test_an_interrupted_migration_leaves_the_version_before_it(monkeypatch):
    scripts = {1: "CREATE TABLE a (x);\n", 2: "CREATE TABLE b (x);\nINSERT INTO nowhere VALUES (1);\n"}
    monkeypatch.setattr(schema, "migrations", lambda: scripts)
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        with pytest.raises(sqlite3.OperationalError):
            schema.migrate(db)
        assert db.execute("SELECT user_version, name FROM pragma_user_version, sqlite_master").fetchall() == [(1, "a")]
        scripts[2] = "CREATE TABLE b (x);\n"
        schema.migrate(db)
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


async def test_a_locked_database_is_explained_and_waited_out(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(database, "LOCK_SECONDS", 0.01)
    async with Database.open(Config(data_dir=tmp_path), clock) as store:
        with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="Close the other program"):
                await store.write(state.put, 0, "test", "key", 1)
            patient = asyncio.create_task(store.persist(state.put, 0, "test", "key", 2))
            await until(lambda: clock.sleepers)
        await clock.run_until(patient.done)
        assert (await store.read(state.get, 0, "test", "key"), store.problem) == (2, None)


async def test_an_exhausted_iterator_fails_only_its_own_unit(store):
    for run in store.read, store.write:
        with pytest.raises(RuntimeError, match="StopIteration"):
            await asyncio.wait_for(run(lambda db: next(db.execute("SELECT 1 FROM state"))), 5)
        assert await run(lambda db: 1) == 1


async def test_an_old_sqlite_is_refused_before_anything_is_created(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"SQLite 3\.34\.1\. Cardloop needs 3\.35 or later.*--managed-python"):
        async with Database.open(Config(data_dir=tmp_path / "data"), FakeClock()):
            pass
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(("part", "module"), [("FTS5", "fts5"), ("JSON", "json_each")])
def test_a_sqlite_that_lacks_a_part_is_refused(monkeypatch, part, module):
    class Lacking(sqlite3.Connection):
        def execute(self, statement):
            return super().execute(statement.replace(module, "left_out"))

    monkeypatch.setattr(sqlite3, "connect", Lacking)
    with pytest.raises(StoreError, match=rf"built without {part}\."):
        database.check_sqlite()
