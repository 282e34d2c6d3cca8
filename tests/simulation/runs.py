"""The two ways of going through episodes."""

import asyncio

from tests.simulation.episodes import EPISODES, perform, require_clean_record
from tests.simulation.process import KILL
from tests.simulation.world import GROUP, PEOPLE


async def sweep(world, episode, fault=KILL, only="", chat=GROUP):
    """Play it again and again, struck at each commit boundary in turn, until none is left. Returns the boundaries.

    `only` is a pattern for their names.
    """
    boundaries = []
    only = only if fault == KILL else f"(?=before)(?=.*{only})"  # a commit cannot fail once it is over
    while True:
        world.arm(boundaries, only, fault)
        await perform(world, episode, chat, may_fail=fault != KILL)
        world.disarm()
        if not (boundary := world.blown()):
            require_clean_record(world)
            return boundaries
        boundaries.append(boundary)
        world.weather.struck[fault] += 1


async def storm(world, rounds, kills, chance=0.08):
    """Every chat goes through every episode, in its own order, amid faults and kills."""

    async def converse(chat, episodes):
        for episode in episodes:
            await perform(world, episode, chat, may_fail=True)
            progress.release()

    async def kill_now_and_then(gap):
        for _ in range(kills):
            for _ in range(gap):
                await progress.acquire()
            await asyncio.sleep(world.weather.random.uniform(0, 0.05))
            world.kill()

    progress, episodes, deaths = asyncio.Semaphore(0), EPISODES * rounds, world.deaths
    played = len(PEOPLE) * len(episodes)
    world.weather.chance = chance
    tasks = [asyncio.create_task(converse(chat, world.random.sample(episodes, len(episodes)))) for chat in PEOPLE]
    tasks.append(asyncio.create_task(kill_now_and_then(played // (kills + 1))))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        world.weather.chance = 0
    world.weather.struck["SIGKILL at a random moment"] += world.deaths - deaths
    require_clean_record(world)
