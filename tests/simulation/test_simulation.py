"""The quick form. `python -m benchmarks faults` is the long one."""

import pytest

from bot.testing import Reply
from tests.simulation import episodes
from tests.simulation.episodes import EPISODES, Broken
from tests.simulation.process import FULL, KILL
from tests.simulation.runs import storm, sweep
from tests.simulation.world import ANA, BO, World


@pytest.mark.parametrize("episode", EPISODES)
async def test_a_kill_at_each_commit_boundary_in_turn(tmp_path, episode):
    async with World(tmp_path) as world:
        boundaries = await sweep(world, episode, KILL)
    assert world.deaths >= len(boundaries) >= 6


@pytest.mark.parametrize(
    "episode",
    [
        episodes.write_tool,
        episodes.reminder_by_tool,
        episodes.background_job,
        episodes.revocation,
        episodes.guest_at_the_cap,
        episodes.stop,
    ],
)
async def test_a_full_disk_at_each_commit_in_turn(tmp_path, episode):
    async with World(tmp_path) as world:
        boundaries = await sweep(world, episode, FULL)
    assert len(boundaries) >= 6 and not world.deaths


async def test_news_that_the_model_kept_to_itself_is_no_repeat_of_the_next_jobs(tmp_path):
    async with World(tmp_path) as world:
        play = episodes.Play(world, ANA)
        for is_silent in True, False:
            token = play.ask("await")
            await world.until(lambda token=token: f"answer {token}" in play.text)
            world.model.script(*[Reply("")] * is_silent)
            (world.folder / f"go-{token}").touch()
            await play.settle()
        assert play.text.count("job failed") == 2
        play.require_the_rest()


async def test_a_storm(tmp_path):
    async with World(tmp_path) as world:
        await storm(world, rounds=1, kills=5)
    assert world.deaths and world.outcomes["answered"] > world.outcomes["failed visibly"]


@pytest.mark.parametrize(
    ("bug", "episode", "boundaries", "invariant"),
    [
        ("turns_live_in_memory", episodes.read_tool, "claim", "answered"),
        ("repeats_are_not_dropped", episodes.write_tool, "after intake", "(once|no write twice)"),
        ("writes_are_not_journalled", episodes.write_tool, "journal", "no write twice"),
        (
            "reminders_live_in_memory",
            episodes.reminder_by_tool,
            "after (journal.write_result|ending)",
            "reminder reported",
        ),
        ("news_of_jobs_is_not_queued", episodes.background_job, "after ending", "job reported"),
        ("the_inbox_is_a_stack", episodes.talk, "accept", "in order"),
        ("erasure_leaves_the_log", episodes.erasure, "accept", "erased"),
        ("erasure_leaves_files", episodes.erasure, "nowhere", "erased"),
        ("erasure_leaves_backups", episodes.erasure, "nowhere", "erased"),
        ("jobs_outlive_access", episodes.revocation, "nowhere", "ended"),
        ("blocks_are_ignored", episodes.blocked_bot, "nowhere", "paused"),
        ("distrust_lives_in_memory", episodes.distrust, "after ending", "no write unapproved"),
        ("notices_live_in_memory", episodes.guest_at_the_cap, "after ending", "once"),
    ],
)
async def test_a_planted_bug_is_caught(tmp_path, bug, episode, boundaries, invariant):
    async with World(tmp_path, bug=bug) as world:
        with pytest.raises(Broken, match=f"^{invariant}:"):
            for _ in range(20):  # a reminder can fire before the kill that would have lost it, say
                await sweep(world, episode, only=boundaries)


async def test_a_planted_leak_between_chats_is_caught(tmp_path):
    async with World(tmp_path, bug="contexts_are_shared") as world:
        with pytest.raises(Broken, match=r"^apart:"):
            await sweep(world, episodes.talk, only="nowhere", chat=ANA)
            await sweep(world, episodes.talk, only="nowhere", chat=BO)
