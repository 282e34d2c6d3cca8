"""Scheduled prompts pause while their chat has the bot blocked."""

from bot.core.adapter import Unreachable
from bot.testing import call, until
from tests.builtin.groups.conftest import live

__all__ = ["live"]

HOUR = 3600
DUE = "SELECT 1 FROM reminders WHERE due <= ? AND NOT paused"


def runs(bot, text):
    query = "SELECT 1 FROM events WHERE json_extract(details, '$.source') = 'reminder' AND instr(content, ?)"
    return len(bot.sql(query, text))


async def let_hours_pass(bot, hours):
    for _ in range(hours):
        bot.clock.advance(HOUR)
        # The clock ticks on, for a scheduler that began its sleep just after the jump.
        await bot.clock.run_until(lambda: not bot.sql(DUE, bot.clock.now_ms()), step=0.02)
        await bot.settled()


async def test_they_pause_through_a_crash_and_each_runs_once_when_the_person_unblocks(live):
    for text, when in ("Check the news", "every 1 hours"), ("Find a plumber", "in 3 hours"):
        live.model.script(call("remind", text=text, when=when, run_agent=True), "Will do.")
        live.telegram.say(1, "Schedule it")
        await live.caught_up()
    live.telegram.block(1)
    await let_hours_pass(live, 3)
    await live.crash()
    await let_hours_pass(live, 3)
    assert (runs(live, "news"), runs(live, "plumber")) == (1, 0)  # the refusal of its answer is how the bot finds out

    live.telegram.block(1, False)
    await until(lambda: runs(live, "plumber"))
    await let_hours_pass(live, 1)
    assert (runs(live, "news"), runs(live, "plumber")) == (3, 1)
    assert sum("were paused" in text for text in live.telegram.texts(1)) == 1


async def test_they_go_on_where_messages_only_have_to_wait(bot):
    async def window_closed(address, part):
        raise Unreachable("the person has not written for a day")

    await bot.ana.use("remind", text="Back up the notes", when="every 1 hours", run_agent=True)
    bot.platform.on_send = window_closed
    await let_hours_pass(bot, 3)
    assert runs(bot, "Back up") == 3
