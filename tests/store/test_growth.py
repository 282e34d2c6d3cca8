"""Work must not grow with what is stored. It is counted in steps of SQLite's virtual machine, never timed."""

import asyncio
import sqlite3
import time
from collections import Counter
from functools import partial
from unittest.mock import patch

import aiosqlite

from benchmarks import history
from benchmarks.stage import FIRST_GUEST, plain_answer
from bot.features.profile import store
from bot.runtime import services
from bot.store import conversations, inbox
from bot.testing import FakeClock, FakeModel, Scenario, until

FEW, MANY = 3, 200
DAY = 86_400
EVERY_DEFAULT = {
    "access": {"policy": "open"},
    "profile": {"extract": True},
    "agents": {"main": {"meditation": {"enabled": True}}},
}
HOURLY_WALKS = ("SELECT adapter, id FROM seen", "DELETE FROM seen", "DELETE FROM outbox WHERE status = 'failed'")
INDEX_MERGES = ("INSERT INTO search_terms", "INSERT INTO searchable")  # FTS5 now and then merges a little as it writes


def counting(most):
    """A connection that keeps in `most` the steps of each statement's longest run."""

    class Counting(sqlite3.Connection):
        sql, steps = "", 0

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            super().execute("SELECT * FROM sqlite_master").fetchall()  # or reading it counts against the first query

        def execute(self, sql, *values):
            self._begin(sql)
            return super().execute(sql, *values)

        def executemany(self, sql, rows):
            self._begin(sql)
            return super().executemany(sql, rows)

        def _begin(self, sql):
            self.sql, self.steps = " ".join(sql.split()), 0
            self.set_progress_handler(self._step, 1)

        def _step(self):
            self.steps += 1
            most[self.sql] = max(most[self.sql], self.steps)

    return patch("aiosqlite.connect", partial(aiosqlite.connect, factory=Counting))


async def steps_of_a_day(folder):
    most, clock = Counter(), FakeClock()
    clock.ms = int(time.time() * 1000)
    async with FakeModel(plain_answer) as model:
        with counting(most):
            bot = await Scenario(folder, model, clock, EVERY_DEFAULT, ()).start()
        try:
            guest = bot.person(FIRST_GUEST)
            [(earlier,)] = bot.sql("SELECT content FROM events ORDER BY key LIMIT 1")
            await guest.say(earlier)
            await bot.person(FIRST_GUEST - 1).say("I am new here")
            await guest.use("recall", query=earlier)
            await guest.use("remind", text="Tea", in_seconds=60)
            for command in "/status", "/usage", "/reminders", "/memory", f"/recall {earlier}", "/compact":
                await guest.say(command)
            meditated = "SELECT 1 FROM meditations WHERE conversation_id = 1 AND previous > ?"
            began, waiting = clock.ms, "SELECT 1 FROM search_queue UNION SELECT 1 FROM profile_queue"
            await clock.run_until(lambda: bot.sql(meditated, began) and not bot.sql(waiting), step=120)
            await guest.expect("Tea")
        finally:
            await bot.stop()
    return most


async def test_no_statement_of_a_start_a_turn_or_a_sweep_grows_with_other_conversations(tmp_path):
    await history.converse(model := tmp_path / "model.db")
    for count in FEW, MANY:
        history.copy(model, tmp_path / str(count), count, adapter="test")
    few, many = await steps_of_a_day(tmp_path / str(FEW)), await steps_of_a_day(tmp_path / str(MANY))

    compared = [sql for sql in few.keys() & many.keys() if not sql.startswith(HOURLY_WALKS + INDEX_MERGES)]
    assert len(compared) > 60
    assert {sql: (few[sql], many[sql]) for sql in compared if many[sql] > 2 * few[sql] + 2 * MANY} == {}


async def test_working_through_a_backlog_of_profile_updates_never_reads_all_of_it_at_once(start):
    def add_backlog(tx):
        for number in range(MANY):
            here = conversations.ensure(tx, address := f"test:{FIRST_GUEST + number}").id
            store.enqueue(tx, [store.Unread(here, address, turn=1, time=0)])

    with counting(most := Counter()):
        bot = await start(**EVERY_DEFAULT)
    await bot.host.store.write(add_backlog)
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM profile_queue"))

    assert max(steps for sql, steps in most.items() if "FROM profile_queue" in sql) < 2 * MANY


async def test_ids_of_old_messages_are_forgotten_a_batch_at_a_time(bot):
    def see(tx, ids):
        return [inbox.first_sight(tx, adapter, str(number)) for adapter in ("one", "two") for number in ids]

    store, old, recent = bot.host.store, range(0, 600, 2), range(1, 600, 2)
    await store.write(see, old)
    bot.clock.ms += 6 * DAY * 1000
    await store.write(see, recent)
    with patch.object(inbox, "forget_seen", wraps=inbox.forget_seen) as forget:
        bot.clock.advance(2 * DAY)
        await until(lambda: bot.sql("SELECT count(*) FROM seen") == [(600,)])

    assert [len(call.args[1]) for call in forget.call_args_list] == [services.PRUNED_AT_ONCE] * 2 + [100]
    assert not any(await store.write(see, recent))
    assert all(await store.write(see, old))


async def test_a_chat_that_has_gone_quiet_leaves_no_task(start):
    bot = await start(**EVERY_DEFAULT)

    def tasks():  # the stand-in model has one for each open connection
        return sum("RequestHandler" not in task.get_coro().__qualname__ for task in asyncio.all_tasks())

    await bot.ana.say("Hello")
    before = tasks()
    await asyncio.gather(*(bot.person(FIRST_GUEST + number).say("Hello") for number in range(30)))

    await until(lambda: tasks() <= before)
