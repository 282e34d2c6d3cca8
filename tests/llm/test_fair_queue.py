"""Model calls are bounded, and wait their turn fairly."""

import asyncio

import pytest

from bot import Context, Feature, tool
from bot.core.chat import NOBODY
from bot.core.config import AgentConfig
from bot.core.model import Message, Request
from bot.llm.fair_queue import FairQueue
from bot.testing import ANA, GROUP, Held, Reply, call, until


async def order_of(slots, callers):
    """Queue them all behind one call, and return their names in the order in which they are served."""
    served = []

    async def take(name, conversation, attended):
        async with slots.hold(conversation, attended):
            served.append(name)

    async with slots.hold(0, True):
        tasks = [asyncio.create_task(take(*caller)) for caller in callers]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    return "".join(served)


async def test_people_go_first_but_background_work_does_not_starve():
    callers = [*(("b", n, False) for n in range(2)), *(("p", n, True) for n in range(16))]
    assert await order_of(FairQueue(1), callers) == "pppppppb" * 2 + "pp"


async def test_conversations_take_turns():
    assert await order_of(FairQueue(1), [*[("a", 1, True)] * 3, ("b", 2, True), ("c", 3, True)]) == "abcaa"


async def test_background_work_leaves_half_the_slots_to_people():
    slots, holding = FairQueue(4), []

    async def hold(attended):
        async with slots.hold(0, attended):
            holding.append(attended)
            await asyncio.Event().wait()

    tasks = [asyncio.create_task(hold(attended)) for attended in [False] * 5 + [True] * 5]
    await asyncio.sleep(0)
    assert holding == [False, False, True, True]
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    async with slots.hold(0, True, size=99):  # all of them, so none was lost to a cancelled call
        assert len(holding) == 4


async def test_a_person_is_served_before_background_work_that_came_first(start):
    bot = await start(max_concurrent_calls=1)
    bot.model.script(held := Held())
    await bot.ana.send("First")
    await held.reached.wait()
    ctx = await bot.host.context(1, NOBODY)
    summary = asyncio.create_task(bot.host.complete(ctx, Request("", [Message("user", "Summarise")])))
    await bot.bo.send("Second")
    await until(lambda: bot.host.models._slots["fake"]._people.waiting)
    assert len(bot.model.requests) == 1
    held.release()
    await summary
    assert ["Second" in seen.prompt for seen in bot.model.requests] == [False, True, False]


@pytest.mark.parametrize("status", [429, 503])
async def test_no_slot_is_held_while_an_outage_is_waited_out(start, status):
    bot = await start(max_concurrent_calls=1)
    bot.model.default = lambda seen: "Fine." if "From Bo" in seen.prompt else Reply(status=status)
    await bot.ana.send("From Ana")
    await bot.clock.run_until(lambda: bot.ana.replies)
    assert await bot.bo.say("From Bo") == "Fine."


async def test_a_child_agent_needs_no_second_slot(start):
    @tool(read_only=True)
    async def delegate(ctx: Context) -> str:
        """Ask another agent."""
        return await ctx.host.run_agent(ctx, AgentConfig(), "Help", "")

    bot = await start(Feature("delegation", tools=[delegate]), max_concurrent_calls=1)
    bot.model.script(call("delegate"), "From the child", "Done.")
    assert await bot.ana.say("Go") == "Done."


async def test_by_default_256_chats_call_at_once_and_the_rest_follow(bot):
    bot.model.default = held = Held("Fine.")
    topics = [bot.person(ANA, f"{GROUP}/{n}") for n in range(270)]
    await bot.platform.gateway.accept([topic.message("Hello") for topic in topics])
    await until(lambda: len(bot.model.requests) == 256 and len(bot.host.models._slots["fake"]._people.waiting) == 14)
    held.release()
    await until(lambda: all(topic.replies == ["Fine."] for topic in topics))
