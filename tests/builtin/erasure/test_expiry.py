import pytest

from bot.core.errors import ConfigError
from bot.core.events import Event, EventType, OutputDetails
from bot.core.feature import Feature
from bot.store import events
from bot.testing import Held, until

DAY = 86_400


def memory(**settings):
    return {"agents": {"main": {"memory": settings}}}


def contents(bot):
    return [content for (content,) in bot.sql("SELECT content FROM events ORDER BY key")]


async def store(bot, content, kind=EventType.OUTPUT, **fields):
    await bot.host.store.write(events.append, 1, Event(kind, 0, content, **fields))


async def test_old_events_expire_at_the_start_but_not_the_exempt(start):
    erasures = []
    watcher = Feature("watcher")
    watcher.erase_rows = lambda db, erasure: erasures.append(erasure)
    bot = await start(watcher)
    await bot.ana.say("Old question")
    await store(bot, "Lesson", details=OutputDetails(starred=True))
    await store(bot, "Another agent's", namespace="helper")
    await store(bot, "Exempt type", EventType.STEP)
    bot.clock.advance(3 * DAY)
    await bot.ana.say("New question")
    ttls = {"thinking_plan": -1, "context_compress": 3, "context_compress_summary": -1}
    await bot.restart(**memory(lifecycle={"global_ttl_days": 2, "type_ttl": ttls}))
    await until(lambda: contents(bot) == ["Lesson", "Another agent's", "Exempt type", "New question", "Noted."])
    assert erasures and all(erasure.expired for erasure in erasures)
    await bot.ana.say("And now?")
    assert "Old question" not in bot.model.last.prompt and "New question" in bot.model.last.prompt


async def test_calls_and_results_leave_the_context_together(start):
    bot = await start(**memory(lifecycle={"type_ttl": {"thinking_plan": 1}}))
    await bot.ana.use("no_such_tool")
    await bot.clock.run_until(lambda: len(contents(bot)) == 3, step=DAY)
    assert bot.sql("SELECT role FROM projection ORDER BY key") == [("user",), ("assistant",)]


async def test_capacity_takes_the_oldest_and_waits_for_an_open_turn(start):
    bot = await start(**memory(lifecycle={"max_events_per_partition": 2, "check_interval": "10m"}))
    await bot.ana.say("Ana 1")
    bot.model.script(held := Held("Late."))
    await bot.ana.send("Ana 2")
    await until(lambda: "Ana 2" in bot.model.last.prompt)
    await bot.bo.say("Bo 1")
    await bot.bo.say("Bo 2")
    await bot.clock.run_until(lambda: "Bo 1" not in contents(bot), step=30)
    assert "Ana 1" in contents(bot)
    held.release()
    await bot.clock.run_until(lambda: contents(bot) == ["Ana 2", "Bo 2", "Noted.", "Late."], step=30)


async def test_a_negative_global_ttl_turns_everything_off(start):
    off = {"global_ttl_days": -1, "type_ttl": {"agent_output": 1}, "max_events_per_partition": 1}
    bot = await start(**memory(lifecycle=off))
    await bot.ana.say("Kept")
    bot.clock.advance(9 * DAY)
    await bot.restart()
    await bot.bo.say("Later")
    assert contents(bot) == ["Kept", "Noted.", "Later", "Noted."]


async def test_an_unknown_type_is_named(start):
    with pytest.raises(ConfigError, match=r"'agent_outputs'.*Did you mean agent_output\?"):
        await start(**memory(lifecycle={"type_ttl": {"agent_outputs": 1}}))


async def test_volatile_memory_goes_at_a_restart_but_not_earlier_history_or_an_open_turn(bot):
    await bot.ana.say("Permanent")
    await bot.restart(**memory(type="memory"))
    await bot.ana.say("Fleeting")
    bot.model.script(Held())
    await bot.ana.send("Unanswered")
    await until(lambda: "Unanswered" in bot.model.last.prompt)
    await bot.crash()
    await bot.settled()
    assert contents(bot) == ["Permanent", "Noted.", "Unanswered", "Noted."]
    assert "Fleeting" not in bot.model.last.prompt
    await bot.restart()
    assert contents(bot) == ["Permanent", "Noted."]


async def test_a_helper_cannot_wipe_the_namespace_that_it_shares(start, caplog):
    bot = await start(agents={"main": {}, "helper": {"memory": {"type": "memory", "path": ""}}})
    await bot.ana.say("Kept")
    await bot.restart()
    assert contents(bot) == ["Kept", "Noted."] and "memory.path" in caplog.text
