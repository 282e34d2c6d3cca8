"""What /forget and expiry do to jobs and their files."""

import pytest

from bot.kit.text import format_key
from bot.testing import until
from tests.builtin.erasure.test_forget import files_with
from tests.features.tasks.shell import background, is_gone, job_folders, let_pass, run, statuses, supervisor, workspace

WRITER = "while :; do : > busy$((RANDOM % 500)); done"


async def forget_first(bot, kind):
    [(key,)] = bot.sql("SELECT min(key) FROM events WHERE type = ?", kind)
    assert "Erased" in await bot.ana.say(f"/forget {format_key(key)}")


async def test_forgetting_everything_ends_jobs_without_a_word(bot):
    await run(bot.ana, "yes zanzibar | head -5000")
    pid, others = supervisor(bot, await background(bot.ana, WRITER)), await background(bot.bo)
    await until((workspace(bot) / "busy7").exists)
    assert files_with(bot, "zanzibar")
    assert "Erased" in await bot.ana.say("/forget all confirm")
    await until(lambda: is_gone(pid))
    await let_pass(bot, 12)
    assert len(bot.ana.replies) == 3 and not workspace(bot).exists() and not files_with(bot, "zanzibar")
    assert [folder.name for folder in job_folders(bot)] == [others["task_id"]]
    assert statuses(bot) == ["running"]


@pytest.mark.parametrize(
    "command",
    ["mkdir -p a/b; touch a/b/c; chmod 500 a/b; chmod 0 a .", "mkdir -p $(printf 'd/%.0s' $(seq 1500))"],
    ids=["read-only", "deep"],
)
async def test_forgetting_everything_takes_whatever_a_job_has_left(bot, command):
    assert (await run(bot.ana, command))["status"] == "completed"
    assert "Erased" in await bot.ana.say("/forget all confirm")
    assert not workspace(bot).exists()


async def test_forgetting_a_message_takes_its_job_and_its_output(bot):
    await run(bot.ana, "yes zanzibar | head -5000")
    await background(bot.ana)
    await forget_first(bot, "external_input")
    assert not files_with(bot, "zanzibar") and statuses(bot) == ["running"]
    await forget_first(bot, "external_input")
    assert not statuses(bot) and not job_folders(bot)


async def test_expiry_spares_running_jobs_and_files_last_as_long_as_their_report(start):
    bot = await start(
        agents={"main": {"memory": {"lifecycle": {"type_ttl": {"thinking_plan": 1, "action_command": 3}}}}}
    )
    spilled = (await run(bot.ana, "seq 5000"))["output_file"]
    await background(bot.ana)
    await bot.settled()
    bot.clock.advance(2 * 86_400)
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM events WHERE type = 'thinking_plan'"))
    assert len(statuses(bot)) == 1 and job_folders(bot) and (workspace(bot) / spilled).exists()
    bot.clock.advance(2 * 86_400)
    await bot.clock.run_until(lambda: not (workspace(bot) / spilled).exists())
    assert len(statuses(bot)) == 1 and job_folders(bot)
