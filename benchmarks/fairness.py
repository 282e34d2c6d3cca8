"""How long one chat waits while another floods the bot, or sits in a slow tool."""

import asyncio

from benchmarks.stage import FIRST_GUEST, Language, milliseconds, percentile, scenario, scenario_turn, scratch, served
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.tool import tool
from bot.testing import call

FLOOD_A_SECOND = 200
BURST = 10


def spread(label, waits):
    yield f"{label}: p50, ms", percentile(waits, 0.5)
    yield f"{label}: p95, ms", percentile(waits, 0.95)


async def beside_a_flood(turns):
    """With the rate limit off, so that every message of the flood is stored and answered."""
    language, sent = Language(), 0

    async def flood(bot):
        nonlocal sent
        while True:
            for _ in range(BURST):
                bot.telegram.say(FIRST_GUEST, language.sentence(12))
            sent += BURST
            await asyncio.sleep(BURST / FLOOD_A_SECOND)

    with scratch() as folder:
        async with served(folder) as bot:
            alone = [await bot.ask(FIRST_GUEST + 1) for _ in range(turns)]
            flooding = asyncio.create_task(flood(bot))
            beside = [await bot.ask(FIRST_GUEST + 2) for _ in range(turns)]
            flooding.cancel()
    flooded = spread(f"beside {FLOOD_A_SECOND} messages a second", beside)
    return [*spread("alone", alone), *flooded, ("messages in the flood", sent)]


async def beside_a_slow_tool(turns):
    begun = asyncio.Event()

    @tool(read_only=True)
    async def dawdle(ctx: Context) -> str:
        """Never finish."""
        begun.set()
        return await asyncio.Future()

    async with scenario(Feature("slow", tools=[dawdle])) as bot:
        alone = [await milliseconds(scenario_turn(bot.ana, "hello")) for _ in range(turns)]
        bot.model.script(call("dawdle"))
        await bot.owner.send("Take your time")
        await begun.wait()
        beside = [await milliseconds(scenario_turn(bot.bo, "hello")) for _ in range(turns)]
    return [*spread("in process, alone", alone), *spread("in process, beside a slow tool", beside)]


async def measure(sized):
    for case in beside_a_flood, beside_a_slow_tool:
        for figure in await case(sized(200)):
            yield figure
