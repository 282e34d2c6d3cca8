"""Jobs are held to the workspace's quota, to a number for the whole bot, and to a cap on retries."""

import itertools

import pytest

from bot.testing import call, until
from tests.features.tasks.shell import background, run, statuses, workspace

MB = 1 << 20
ENDLESS = "for i in $(seq 500); do head -c 200000 /dev/zero > part$i; sleep 0.02; done"


def with_quota(mb):
    return {"agents": {"main": {"workspace": {"quota_mb": mb}}}}


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


async def test_a_job_that_writes_and_writes_is_ended_and_can_be_tidied_up_after(start):
    bot = await start(**with_quota(2))
    report = await run(bot.ana, ENDLESS)
    assert report["status"] == "failed" and "quota of 2 MB" in report["error"]
    assert 2 * MB < size_of(workspace(bot)) < 20 * MB

    tidied = await run(bot.ana, "sleep 0.3; rm part*")
    assert tidied["status"] == "completed" and "error" not in tidied
    assert (await run(bot.ana, "head -c 1500000 /dev/zero > fits; sleep 0.3"))["status"] == "completed"


@pytest.mark.usefixtures("needs_sandbox")
async def test_jobs_too_short_to_be_caught_cannot_add_up(start):
    bot = await start(**with_quota(2))
    for number in range(8):
        report = await run(bot.ana, f"fallocate -l 1G big{number} || head -c 50000000 /dev/zero > big{number}")
        assert report["status"] == "failed" and "quota of 2 MB" in report["error"]
    assert size_of(workspace(bot)) <= 6 * MB


async def test_a_job_that_writes_nothing_outlives_its_neighbour(start):
    bot = await start(**with_quota(12))
    await background(bot.ana)
    (workspace(bot) / "filler").write_bytes(bytes(11 * MB))
    assert "quota" in (await run(bot.ana, ENDLESS))["error"]
    assert sorted(statuses(bot)) == ["failed", "running"]


async def test_the_whole_bot_has_a_cap_that_cannot_lock_an_owner_out(start):
    bot = await start(tasks={"max_total_jobs": 1})
    task = await background(bot.ana)
    assert "max_total_jobs" in await bot.bo.use("exec", command="true")
    assert (await run(bot.owner, "true"))["status"] == "completed"
    await bot.ana.say(f"/tasks cancel {task['task_id']}")
    assert (await run(bot.bo, "true"))["status"] == "completed"


async def test_a_model_that_answers_each_failed_job_with_another_is_paused(start):
    bot, tries = await start(agents={"main": {"max_unattended_turns": 1}}), itertools.count(1)

    def retry(seen):
        return (
            "Trying again."
            if seen.results
            else call("exec", command=f"until [ -e go{next(tries)} ]; do sleep 0.02; done; exit 1")
        )

    bot.model.default = retry
    await bot.ana.send("Make the build pass")
    for number in range(1, 4):
        await bot.clock.run_until(lambda number=number: bot.ana.replies.count("Trying again.") == number, step=0.1)
        await until(workspace(bot).exists)
        (workspace(bot) / f"go{number}").touch()
    await bot.ana.expect("Say “continue”")
    await bot.settled()
    assert statuses(bot) == ["failed"] * 3
