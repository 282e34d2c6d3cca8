import pytest

from tests.simulation.episodes import EPISODES
from tests.simulation.runs import storm, sweep
from tests.simulation.world import World


@pytest.mark.parametrize("episode", EPISODES)
async def test_a_kill_at_each_commit_boundary(tmp_path, episode):
    async with World(tmp_path) as world:
        print(b := await sweep(world, episode), len(b))


async def test_a_storm(tmp_path):
    async with World(tmp_path) as world:
        await storm(world, rounds=1, kills=5)
        print(world.weather.struck)
