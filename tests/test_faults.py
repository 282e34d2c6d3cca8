"""A full disk, a locked or damaged database and a clock set back: each is explained, and loses nothing confirmed."""

import contextlib
import resource
import sqlite3
import sys

import pytest

from bot.core.errors import StoreError
from bot.features.data_query import DataSource
from bot.store import backup
from bot.testing import FakeClock, Held, Reply, until
from tests.simulation.episodes import Play, require_clean_record
from tests.simulation.world import ANA, BO, World

HOUR = 3600


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world


def log_of(world):
    return "\n".join(world.lines("log"))


@contextlib.contextmanager
def disk_full(world):
    """The kernel refuses the process every write beyond a file's first 16 kB, which leaves room only for its log."""
    before = resource.prlimit(world.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid := world.process.pid, resource.RLIMIT_FSIZE, (16_000, before[1]))
    yield
    if world.process.is_alive():
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def locked(world):
    with contextlib.closing(sqlite3.connect(world.database, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def overwrite(database, table):
    """Fill the table's first page with rubbish."""
    with contextlib.closing(sqlite3.connect(database)) as db:
        [(page, size)] = db.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", [table]
        )
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = database.read_bytes()
    database.write_bytes(whole[: (page - 1) * size] + b"\xff" * size + whole[page * size :])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit another process.")
@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(("fault", "remedy"), [(disk_full, "free space"), (locked, "Close the other program")])
async def test_while_nothing_can_be_written_messages_wait_and_answers_are_kept(world, fault, remedy, killed):
    ana, bo = Play(world, ANA), Play(world, BO)
    world.model.script(held := Held("The first answer."))
    first = ana.ask("say")
    await world.until(lambda: held.reached.is_set() and not world.telegram.pending)
    with fault(world):
        held.release()
        token = bo.ask("say")
        await world.until(lambda: "they wait at Telegram" in log_of(world))
        assert remedy in log_of(world) and str(world.database) in log_of(world)
        assert world.telegram.pending and not world.telegram.sent
        if killed:
            world.kill()
            await until(lambda: not world.process.is_alive())
    await ana.settle()
    await bo.settle()
    assert (ana.text, bo.text) == (f"answer {first}" if killed else "The first answer.", f"answer {token}")
    assert killed or "takes writes again" in log_of(world)
    require_clean_record(world)


@pytest.mark.parametrize("damage", ["header", "cut short"])
async def test_a_database_that_cannot_be_opened_is_left_alone_and_a_backup_takes_up_what_waited(world, damage):
    ana = Play(world, ANA)
    earlier = ana.ask("say")
    await ana.settle()
    backup.copy(world.database, copy := world.folder / "copy.db")
    world.process.terminate()
    await until(lambda: not world.process.is_alive())
    whole = world.database.read_bytes()
    world.database.write_bytes(damaged := b"\xff" * 100 + whole[100:] if damage == "header" else whole[:20_000])

    later = ana.ask("say")
    world.start()
    await until(lambda: not world.process.is_alive())
    assert world.process.exitcode == 1
    assert str(world.database) in world.lines("log")[-1] and "backup" in world.lines("log")[-1]
    assert world.database.read_bytes() == damaged and world.telegram.pending

    for file in world.database.parent.glob("cardloop.db*"):
        file.unlink()
    copy.rename(world.database)
    world.start()
    await ana.settle()
    assert f"answer {later}" in ana.text and earlier in world.model.last.prompt
    require_clean_record(world)


async def test_damage_that_is_met_later_is_reported_and_what_was_accepted_stays_stored(bot, caplog):
    await bot.ana.say("Hello")
    await bot.stop()
    overwrite(bot.database, "projection")
    await bot.start()
    await bot.ana.send("Are you there?")
    await until(lambda: "malformed. Restore it from a backup" in caplog.text)
    [(waiting,)] = bot.sql("SELECT count(*) FROM inbox WHERE instr(input, 'Are you there?')")
    assert waiting == 1 and len(bot.ana.replies) == 1
    assert backup.damage(bot.database) and "Traceback" not in caplog.text
    await bot.owner.send("/status")
    await until(lambda: bot.owner.replies)
    assert "malformed" in bot.owner.replies[0]  # though other writes have worked since


async def test_a_message_is_refused_if_it_would_land_on_a_damaged_page(bot):
    await bot.stop()
    overwrite(bot.database, "inbox")
    await bot.start()
    with pytest.raises(StoreError, match="Restore it from a backup"):
        await bot.ana.send("Hello")


@pytest.mark.parametrize("stopped", [False, True])
async def test_a_clock_set_back_is_reported_once_and_the_chat_goes_on_in_order(bot, caplog, stopped):
    await bot.ana.say("First")
    await bot.ana.say("/remind 10m tea")
    await until(lambda: bot.clock.now_ms() + 20_000 in bot.clock.sleepers.values())
    if stopped:
        await bot.stop()
    bot.clock.set_back(HOUR)
    if stopped:
        await bot.start()
    await bot.clock.run_until(lambda: "clock has gone back about 60 min" in caplog.text)
    await bot.ana.say("Second")
    await bot.restart()
    await bot.ana.say("Third")
    assert [message["content"].split()[-1] for message in bot.model.last.messages if message["role"] == "user"] == [
        "First",
        "Second",
        "Third",
    ]
    bot.clock.advance(HOUR + 600)
    await bot.clock.run_until(lambda: "⏰" in bot.ana.replies[-1])
    assert caplog.text.count("clock has gone back") == 1


async def test_a_small_correction_of_the_clock_is_not_reported(bot, caplog):
    def watch_is_asleep():
        return bot.clock.now_ms() + 20_000 in bot.clock.sleepers.values()

    await until(watch_is_asleep)
    bot.clock.set_back(50)
    bot.clock.advance(20)
    await until(watch_is_asleep)
    assert "clock" not in caplog.text


async def test_owners_hear_of_a_rejected_key_after_the_clock_is_set_back(bot):
    bot.model.default = Reply(status=401)
    await bot.ana.say("Hello")
    bot.clock.set_back(48 * HOUR)
    await bot.ana.say("Hello again")
    await bot.settled()
    assert ["401" in notice for notice in bot.owner.replies] == [True, True]


async def test_cached_data_is_not_kept_longer_after_the_clock_is_set_back():
    readings, clock = iter([1, 2]), FakeClock()

    async def fetch():
        return next(readings)

    source = DataSource("meter", fetch)
    assert [await source.get(clock, refresh=False) for _ in range(2)] == [1, 1]
    clock.set_back(HOUR)
    assert await source.get(clock, refresh=False) == 2
