"""The crash simulation at length: a kill and a full disk at every commit boundary, then storms until 1,000 more."""

from collections import Counter
from itertools import count

from benchmarks.stage import scratch
from tests.simulation.episodes import EPISODES
from tests.simulation.process import FULL, KILL
from tests.simulation.runs import storm, sweep
from tests.simulation.world import World


async def measure(sized):
    """It raises at the first broken invariant."""
    swept, stormed, outcomes = Counter(), Counter(), Counter()
    for episode in EPISODES[: sized(len(EPISODES))]:
        with scratch() as folder:
            async with World(folder) as world:
                for fault in KILL, FULL:
                    await sweep(world, episode, fault)
        swept += world.weather.struck
        outcomes += world.outcomes
    seeds = count(1)
    while stormed.total() < sized(1000):
        with scratch() as folder:
            async with World(folder, next(seeds)) as world:
                await storm(world, rounds=2, kills=20)
        stormed += world.weather.struck
        outcomes += world.outcomes
    for figure in sorted((swept + stormed).items()):
        yield figure
    yield "faults in all", (swept + stormed).total()
    for outcome, episodes in outcomes.items():
        yield f"episodes {outcome}", episodes
