import asyncio

import pytest

from bot.core.errors import ConfigError
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.tool import tool
from bot.features.tasks import store
from bot.kit.text import format_key
from bot.testing import Held, call, until

HOUR = 3600
LESSON = "Check disk space before backups"


@pytest.fixture
def meditating(start):
    def meditating(*features, access={}, **meditation):  # noqa: B006
        return start(*features, access=access, agents={"main": {"meditation": {"enabled": True} | meditation}})

    return meditating


def begun(bot):
    return bot.sql("SELECT count(*) FROM events WHERE json_extract(details, '$.source') = 'meditation'")[0][0]


async def idle(bot, seconds, steps=6):
    for _ in range(steps):
        bot.clock.advance(seconds / steps)
        await asyncio.sleep(0.01)
        await bot.settled()


async def meditate(bot, *steps):
    await bot.settled()
    before = begun(bot)
    bot.model.script(*steps)
    await bot.clock.run_until(lambda: begun(bot) > before, step=HOUR)
    await bot.settled()


async def cards(bot):
    for _ in range(3):
        await bot.ana.say("More talk")
    await bot.ana.say("/compact")
    await bot.ana.say("And now?")
    return bot.model.last.messages[1]["content"]


async def test_twenty_idle_days_with_restarts_cost_one_silent_meditation(meditating):
    bot = await meditating()
    await bot.ana.say("Hello")
    await bot.settled()
    streamed = len(bot.ana.stream)
    await meditate(bot, LESSON)
    for day in range(20):
        await idle(bot, 24 * HOUR, steps=3)
        if day % 5 == 0:
            await bot.crash()
    assert len(bot.model.requests) == 2
    assert bot.ana.replies == ["Noted."] and len(bot.ana.stream) == streamed


async def test_it_waits_for_the_gap_after_any_turn_and_only_people_arm_it(meditating):
    bot = await meditating(interval="1m")
    await bot.ana.say("Hello")
    await idle(bot, 1.5 * HOUR)
    ctx = await bot.host.context(1, bot.ana.sender)
    await ctx.wake("A job ended", source="task")
    await bot.settled()
    await idle(bot, 1.5 * HOUR)
    assert begun(bot) == 0

    await meditate(bot)
    await ctx.wake("Another job ended", source="task")
    await idle(bot, 9 * HOUR)
    assert begun(bot) == 1

    await bot.ana.say("Back again")
    await meditate(bot)
    assert "Previous meditation: 2027-03-0" in bot.model.last.last


async def test_one_that_is_owed_survives_a_crash(meditating):
    bot = await meditating()
    await bot.ana.say("Hello")
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM meditations"))
    await bot.crash()
    await meditate(bot)
    assert begun(bot) == 1


async def test_the_prompt_is_read_afresh_and_names_troubled_tasks(meditating, tmp_path):
    with pytest.raises(ConfigError, match=r"mine\.md"):
        await meditating(prompt_file="mine.md")
    (tmp_path / "mine.md").write_text("Old words")
    bot = await meditating(prompt_file="mine.md")
    await bot.ana.say("Hello")
    usual = {"conversation_id": 1, "kind": "shell", "spec": {}, "key": "", "call": "", "turn": None, "role": 1}
    for number in range(11):
        status, now = "failed" if number else "completed", bot.clock.now_ms()
        mine = {"id": f"t{number}", "description": "backup", "status": status, "started": now, "ended": now}
        await bot.host.store.write(store.put, store.Task(**usual, **mine, creator=bot.ana.sender))
    (tmp_path / "mine.md").unlink()
    await idle(bot, 5 * HOUR)
    (tmp_path / "mine.md").write_text("New words")

    await meditate(bot)

    prompt = bot.model.last.last
    assert "New words" in prompt and "1 completed, 10 failed" in prompt
    assert prompt.count("failed: backup") == 8


async def test_a_lesson_becomes_a_starred_card_and_nothing_becomes_none(meditating):
    bot = await meditating()
    await bot.ana.say("Hello")
    await meditate(bot, "**Nothing.**")
    await bot.ana.say("The backup filled the disk")
    assert "This is a meditation" not in bot.model.last.prompt
    await meditate(bot, LESSON)
    [starred] = [line for line in (await cards(bot)).splitlines() if line.startswith("- ★")]
    assert LESSON in starred


async def test_a_lesson_is_erased_with_what_it_reviewed(meditating):
    bot = await meditating()
    await bot.ana.say("My code is 4711")
    [(key,)] = bot.sql("SELECT min(key) FROM events")
    await meditate(bot, "Her code is 4711")
    await bot.ana.say("The backup filled the disk")
    await meditate(bot, LESSON)
    assert "Her code" in await cards(bot)

    await bot.ana.say(f"/forget {format_key(key)}")
    await bot.ana.say("What is left?")

    assert "4711" not in bot.model.last.prompt and LESSON in bot.model.last.prompt
    assert not bot.sql("SELECT 1 FROM events WHERE content LIKE '%4711%'")


@pytest.mark.parametrize("command", ["/new", "/forget all confirm"])
async def test_an_emptied_context_is_not_reviewed(meditating, command):
    bot = await meditating()
    await bot.ana.say("Hello")
    await bot.ana.say(command)
    await idle(bot, 9 * HOUR)
    assert begun(bot) == 0


async def test_it_may_read_but_write_only_with_listed_tools(meditating):
    @tool(level="always")
    async def shout(ctx: Context) -> str:
        """Writes to the chat."""
        await ctx.send("Boo")
        return "Sent."

    @tool(level="always")
    async def jot() -> str:
        """Writes elsewhere."""
        return "Jotted."

    bot = await meditating(Feature("mine", tools=[shout, jot]), allow_tools="jo*")
    await bot.ana.say("Hello")
    await meditate(bot, call("shout"), call("jot"), call("recall", query="Hello"), LESSON)
    blocked, jotted, recalled = (request.results[0] for request in bot.model.requests[-3:])
    assert blocked.startswith("Blocked") and jotted == "Jotted." and "Hello" in recalled
    assert bot.ana.replies == ["Noted."]


@pytest.mark.parametrize(("caps", "calls"), [({"max_steps": 3}, 3), ({"max_tokens": 10}, 1)])
async def test_it_stops_at_its_caps_and_leaves_no_trace(meditating, caps, calls):
    bot = await meditating(**caps)
    await bot.ana.say("Hello")
    bot.model.default = call("recall", query="Hello")
    await meditate(bot)
    assert len(bot.model.requests) == 1 + calls
    assert bot.ana.replies == ["Noted."] and bot.sql("SELECT count(*) FROM projection") == [(2,)]


async def test_many_due_at_once_go_two_at_a_time_and_people_go_first(meditating):
    bot = await meditating(access={"policy": "open"})
    people = [bot.person(100 + number) for number in range(12)]
    await asyncio.gather(*(person.say("Hello") for person in people))
    await bot.settled()
    bot.model.default = held = Held(LESSON)
    await bot.clock.run_until(lambda: len(bot.model.requests) == len(people) + 2, step=HOUR)
    for _ in range(10):
        bot.clock.advance(1)
        await asyncio.sleep(0.01)
    assert begun(bot) == 2

    [(address,), _] = bot.sql("SELECT address FROM conversations JOIN turns ON id = conversation_id")
    bot.model.script("At once.")
    assert await next(person for person in people if person.address == address).say("Quick!") == "At once."

    held.release()
    await bot.clock.run_until(lambda: begun(bot) == len(people))
    await until(lambda: not bot.sql("SELECT 1 FROM turns"))
    assert not any(LESSON in person.replies for person in people)
