"""The quick form. `python -m benchmarks.faults` is the long one."""

import pytest

from tests.simulation.episodes import EPISODES
from tests.simulation.process import FULL, KILL
from tests.simulation.runs import storm, sweep
from tests.simulation.world import World

pytestmark = pytest.mark.timeout(600)


@pytest.mark.parametrize("episode", EPISODES)
@pytest.mark.parametrize("fault", [FULL, KILL], ids=["full", "kill"])
async def test_a_fault_at_each_commit_boundary(tmp_path, episode, fault):
    async with World(tmp_path) as world:
        print(b := await sweep(world, episode, fault), len(b))


async def test_a_storm(tmp_path):
    async with World(tmp_path) as world:
        await storm(world, rounds=1, kills=5)
        print(world.weather.struck, world.outcomes)
