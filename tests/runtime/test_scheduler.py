"""A scheduled job runs once, at its time, with all that it does or none of it."""

import asyncio
from collections import Counter
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot import Config, Feature, Job, Outgoing, Role, Sender, StoreError, command
from bot.runtime.scheduler import _Alarm
from bot.store import jobs
from bot.store.database import Database
from bot.testing import FakeClock, until


@command("egg", "Time an egg")
async def egg(ctx, minutes):
    await ctx.schedule(ctx.now() + timedelta(minutes=int(minutes)), "timer", f"{minutes} minutes")
    return "Boiling."


class Timer(Feature):
    def __init__(self, failures=0):
        super().__init__("timer", commands=[egg])
        self.failures = failures

    def run_job(self, tx, job):
        tx.send(job.conversation_id, Outgoing(text=f"Done: {job.text}", origin=job.origin))
        if self.failures:
            self.failures -= 1
            raise RuntimeError("a bug")


async def wait_for_jobs(bot):
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM jobs"))
    await bot.settled()


async def test_jobs_outlast_a_crash_and_run_in_order(start):
    bot = await start(Timer())
    await bot.ana.say("/egg 9")
    await bot.ana.say("/egg 4")
    await bot.settled()
    await bot.kill()
    bot.clock.advance(3600)
    await bot.start()
    await wait_for_jobs(bot)
    assert bot.ana.replies[2:] == ["Done: 4 minutes", "Done: 9 minutes"]


async def test_a_job_does_not_run_early(start):
    bot = await start(Timer())
    await bot.ana.say("/egg 4")
    await bot.bo.say("/egg 3")
    bot.clock.advance(200)
    await bot.bo.expect("Done")
    await bot.settled()
    assert bot.ana.replies == ["Boiling."]


async def test_a_failed_job_sends_nothing_and_is_tried_again(start, caplog):
    bot = await start(Timer(failures=2))
    await bot.ana.say("/egg 0")
    await wait_for_jobs(bot)
    assert bot.ana.replies.count("Done: 0 minutes") == 1 and caplog.text.count("feature timer failed") == 2


async def test_no_job_holds_up_the_others_or_keeps_the_store_busy(start):
    runs = Counter()

    class Unruly(Timer):
        def run_job(self, tx, job):
            runs[job.text] += 1
            if job.text == "1 minutes":
                raise StoreError("A fault of its own.")
            tx.schedule(job)

    bot = await start(Unruly())
    for typed in "/egg 1", "/egg 2", "/remind in 3 minutes toast":
        await bot.ana.say(typed)
    bot.clock.advance(600)
    await bot.ana.expect("⏰ toast")
    await bot.settled()
    assert runs == {"1 minutes": 1, "2 minutes": 1}


async def test_the_job_of_a_missing_feature_waits_for_it(start):
    bot = await start(timer := Timer())
    await bot.ana.say("/egg 1")
    await bot.ana.say("/remind in 2 minutes toast")
    bot.features = ()
    await bot.restart()
    bot.clock.advance(600)
    await bot.ana.expect("⏰ toast")
    bot.features = (timer,)
    await bot.restart()
    await bot.ana.expect("Done: 1 minutes")


async def test_a_job_that_another_process_stores_is_noticed(start):
    bot = await start(Timer())
    await bot.ana.say("/whoami")
    async with Database.open(bot.host.config, bot.clock) as other:
        await other.write(lambda tx: tx.schedule(Job("timer", 1, "a", 0, bot.ana.sender, Role.MEMBER, text="at once")))
    await wait_for_jobs(bot)
    assert bot.ana.replies[-1] == "Done: at once"


async def test_a_time_without_a_zone_is_the_senders(start):
    @command("noon", "Schedule")
    async def noon(ctx, _):
        await ctx.schedule(datetime(2040, 1, 1, 12), "timer")  # noqa: DTZ001
        return "Set."

    bot = await start(Timer(), Feature("noon", commands=[noon]))
    await bot.ana.say("/timezone Tokyo")
    await bot.ana.say("/noon")
    [(due,)] = await until(lambda: bot.sql("SELECT due FROM jobs"))
    assert due == datetime.fromisoformat("2040-01-01T12:00+09:00").timestamp() * 1000


async def test_a_job_that_no_feature_would_run_is_refused(start, caplog):
    bot = await start(Feature("timer", commands=[egg]))
    assert "failed" in await bot.ana.say("/egg 3")
    assert "No feature named 'timer' has a `run_job`" in caplog.text and not bot.sql("SELECT 1 FROM jobs")


@pytest.fixture
async def store(tmp_path):
    async with Database.open(Config(data_dir=tmp_path), FakeClock()) as store:
        yield store


CHANGES = st.lists(st.tuples(st.integers(1, 2), st.sampled_from("abc"), st.none() | st.integers(0, 5)), max_size=12)


async def test_the_last_word_on_each_id_is_what_runs(store):
    def run(tx, changes):
        expected = {}
        for conversation_id, job_id, due in changes:
            expected.pop((conversation_id, job_id), None)
            if due is None:
                tx.unschedule("timer", conversation_id, job_id)
            else:
                tx.schedule(Job("timer", conversation_id, job_id, due, Sender(address="test:2"), Role.MEMBER))
                expected[conversation_id, job_id] = due
        due, _ = jobs.due(tx, ["timer"], 100)
        assert [(job.conversation_id, job.id) for job in due] == sorted(expected, key=expected.get)
        assert [jobs.take(tx, job) for job in due * 2] == [True] * len(due) + [False] * len(due)

    await store.write(lambda tx: given(CHANGES)(lambda changes: run(tx, changes))())


async def test_the_alarm_rings_between_two_looks_at_the_clock():
    alarm = _Alarm(clock := FakeClock())
    waiting = asyncio.create_task(alarm.wait(clock.ms + 20))
    assert await until(waiting.done)  # this clock never moves, so only the scheduler can end the wait
    await waiting
    alarm.close()
