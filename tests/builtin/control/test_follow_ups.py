"""Chains of turns that feed each other are capped."""

from dataclasses import replace

import pytest

from bot import Feature, tool
from bot.core.host import Context
from bot.testing import ANA, BO, GROUP, Reply, call, until

CAPPED = {"agents": {"main": {"max_unattended_turns": 3}}}


class Errands(Feature):
    """A tool whose work ends when the test says so, and then wakes the agent."""

    def __init__(self):
        @tool(level="always")
        async def errand(ctx: Context) -> str:
            """Start an errand."""
            self.running.append(ctx)
            return "Started."

        super().__init__("errands", tools=[errand])
        self.running = []

    async def fail(self, bot, times=1):
        for _ in range(times):
            if self.running:
                ctx = replace(self.running.pop(0), host=bot.host)  # the bot may have restarted since
                await ctx.wake("The errand failed.", source="errand")
                await bot.settled()


def retrying(seen):
    return "Trying again." if seen.results else call("errand")


@pytest.fixture
def errands():
    return Errands()


@pytest.fixture
async def bot(start, errands):
    bot = await start(errands, **CAPPED)
    bot.model.default = retrying
    return bot


def tally(person):
    """How many turns were answered, and how often the chat was told of a pause."""
    return person.replies.count("Trying again."), sum("Say “continue”" in reply for reply in person.replies)


async def test_a_chain_is_capped_across_crashes_and_continue_goes_on(bot, errands):
    await bot.ana.say("Make it work")
    for _ in range(8):
        await errands.fail(bot)
        await bot.crash()
    assert tally(bot.ana) == (1 + 1 + 3, 1)  # the request, the report of its own errand, and the cap

    await bot.ana.say("continue")
    assert bot.model.last.prompt.count("The errand failed.") == 5
    await errands.fail(bot, 8)
    assert tally(bot.ana) == (10, 2)


async def test_a_chain_that_branches_shares_one_count_and_one_notice(bot, errands):
    bot.model.default = lambda seen: "Trying again." if seen.results else Reply(calls=[("errand", {})] * 2)
    await bot.ana.say("Make it work")
    await errands.fail(bot, 40)
    assert tally(bot.ana) == (1 + 2 + 3, 1) and not errands.running


@pytest.mark.parametrize("command", ["/stop", "/new"])
async def test_a_command_ends_the_chain_at_once(bot, errands, command):
    await bot.ana.say("Make it work")
    await errands.fail(bot)
    await bot.ana.say(command)
    await bot.crash()
    await errands.fail(bot, 8)
    assert tally(bot.ana) == (2, 1)
    await bot.ana.say("continue")
    await errands.fail(bot, 8)
    assert tally(bot.ana) == (7, 2)


async def test_only_its_own_person_ends_a_chain_or_renews_its_count(bot, errands):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say("Make it work")
    await errands.fail(bot, 3)
    bot.model.script("Hello, Ana.")
    await ana.say("How is it going?")
    for _ in range(8):
        bot.model.script("Hello, Bo.")
        await bo.say("Hello")
        await bo.say("/stop")
        await errands.fail(bot)
    assert tally(ana) == (4 + 3, 1)


async def test_a_recurring_prompt_that_follows_up_its_work_never_meets_the_cap(bot, errands):
    await bot.ana.use("remind", text="Run the errands", when="every 1 hours", run_agent=True)
    for _ in range(6):
        bot.clock.advance(3600)
        await until(lambda: errands.running)
        await errands.fail(bot, 2)
        bot.model.script("All done.")
        await errands.fail(bot)
    assert tally(bot.ana) == (18, 0) and bot.ana.replies.count("All done.") == 6
