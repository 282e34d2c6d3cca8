"""Each job is reported exactly once, whatever happens to the bot, the turn or the model."""

import asyncio
import json
import os
import signal

import pytest

from bot.core.feature import Feature, Hook
from bot.core.host import Context
from bot.core.tool import tool
from bot.features.tasks import Settle, Tasks
from bot.testing import Held, Reply, call, until
from tests.features.tasks.shell import (
    WAITS,
    background,
    is_gone,
    job_folders,
    launched,
    let_pass,
    notices,
    reports,
    run,
    supervisor,
    workspace,
)


def finish(bot):
    (workspace(bot) / "go").touch()


async def test_deploy_and_keep_an_eye_on_it(bot):
    task = await background(bot.ana)
    await bot.ana.say("While that runs, how are you?")
    assert f"{task['task_id']} running" in bot.model.last.last
    bot.model.script("🔔 The deploy failed.")
    finish(bot)
    await bot.ana.expect("🔔 The deploy failed.")
    assert '"exit_code": 3' in bot.model.last.last and "Active tasks" not in bot.model.last.last
    await let_pass(bot, 12)
    assert not notices(bot.ana)

    bot.clock.advance(86_400)
    await bot.restart()
    await bot.ana.say("/new")
    assert "DISK FULL" in await bot.ana.use("recall", query="disk full")


@pytest.mark.parametrize("ends_while_down", [False, True])
async def test_a_job_outlives_a_crash(bot, ends_while_down):
    task, folder = await background(bot.ana), workspace(bot)
    await bot.kill()
    if ends_while_down:
        (folder / "go").touch()
        await until((bot.folder / "data" / "jobs" / task["task_id"] / "status").exists)
    await bot.start()
    finish(bot)
    await bot.ana.expect("Noted.")
    await bot.settled()
    await bot.crash()
    await let_pass(bot, 12)
    assert reports(bot, "DISK FULL") == ["external_input"] and not notices(bot.ana)
    assert (folder / "runs").read_text() == "run\n"


async def test_a_crash_inside_the_window_reattaches(bot):
    bot.model.script(call("exec", command=WAITS))
    await bot.ana.send("Deploy")
    await launched(bot)
    await bot.crash()
    finish(bot)
    await bot.ana.expect("Noted.")
    await let_pass(bot, 12)
    assert reports(bot, "DISK FULL") == ["action_command"]
    assert (workspace(bot) / "runs").read_text() == "run\n"


@pytest.mark.parametrize(("mishap", "told_as"), [("crash", "action_command"), ("/stop", "external_input")])
async def test_a_mishap_before_the_result_is_stored_loses_nothing(start, mishap, told_as):
    in_gap = asyncio.Event()

    async def hang_once(ctx, use):
        if not in_gap.is_set():
            in_gap.set()
            await asyncio.Event().wait()

    bot = await start(Feature("gap", hooks=[Hook("post_tool_use", hang_once)]))
    bot.model.script(call("exec", command=f"touch go; {WAITS}"))
    await bot.ana.send("Deploy")
    await in_gap.wait()
    await (bot.crash() if mishap == "crash" else bot.ana.say(mishap))
    await bot.ana.expect("Noted.")
    await let_pass(bot, 12)
    assert reports(bot, "DISK FULL") == [told_as]
    assert (workspace(bot) / "runs").read_text() == "run\n"


async def test_stop_leaves_the_job_to_report_later(bot):
    bot.model.script(call("exec", command=WAITS))
    await bot.ana.send("Deploy")
    await launched(bot)
    await bot.ana.say("/stop")
    finish(bot)
    await bot.clock.run_until(lambda: reports(bot, "DISK FULL"), step=0.1)
    await let_pass(bot, 12)
    assert reports(bot, "DISK FULL") == ["external_input"]


@pytest.mark.parametrize("lead", [0, 0.005, 0.01, 0.02, 0.04])
async def test_an_exit_at_the_windows_edge_is_reported_once(bot, lead):
    result = asyncio.ensure_future(run(bot.ana, WAITS))
    await launched(bot)
    await until((workspace(bot) / "runs").exists)
    finish(bot)
    await asyncio.sleep(lead)
    bot.clock.advance(10)
    await result
    await until(lambda: reports(bot, "DISK FULL"))
    await let_pass(bot, 3)
    assert len(reports(bot, "DISK FULL")) == 1


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("status", [503, 400])
async def test_a_plain_notice_goes_out_when_no_turn_answers(bot, status, crash):
    await background(bot.ana)
    bot.model.default = Reply(status=status)
    finish(bot)
    await until(lambda: reports(bot, "DISK FULL"))
    if crash:
        await bot.crash()
    [notice] = await bot.clock.run_until(lambda: notices(bot.ana))
    assert "failed (exit status 3)" in notice and notice.endswith("DISK FULL")
    await until(lambda: not bot.sql("SELECT 1 FROM outbox"))
    await bot.crash()
    bot.model.default = "Back."
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM turns"))
    await let_pass(bot, 12)
    assert len(notices(bot.ana)) == 1


async def test_a_failure_is_reported_although_the_model_stays_silent(bot):
    await background(bot.ana)
    bot.model.default = "NO_REPLY"
    finish(bot)
    await until(lambda: reports(bot, "DISK FULL"))
    await until(lambda: not bot.sql("SELECT 1 FROM turns"))
    [notice] = await bot.clock.run_until(lambda: notices(bot.ana))
    assert "failed (exit status 3)" in notice


async def test_a_clock_set_back_does_not_delay_the_plain_notice(bot):
    await background(bot.ana)
    bot.model.default = Reply(status=503)
    finish(bot)
    await until(lambda: reports(bot, "DISK FULL"))
    bot.clock.set_back(86_400)
    [notice] = await bot.clock.run_until(lambda: notices(bot.ana))
    assert "DISK FULL" in notice


async def test_a_failure_is_heard_while_its_own_turn_goes_on(bot):
    bot.model.script(call("exec", command=WAITS), slow := Held())
    await bot.ana.send("Deploy")
    await launched(bot)
    bot.clock.advance(5)
    finish(bot)
    await slow.reached.wait()
    [notice] = await bot.clock.run_until(lambda: notices(bot.ana))
    assert "exit status 3" in notice and "DISK FULL" in notice


async def test_a_job_lost_to_a_reboot_is_reported_as_lost(bot):
    pid = supervisor(bot, await background(bot.ana))
    await bot.kill()
    os.kill(pid, signal.SIGKILL)
    await bot.start()
    await until(lambda: reports(bot, '"status": "dead"'))
    assert reports(bot, "outcome is unknown") == ["external_input"]


async def test_a_clean_stop_ends_jobs_and_tells_their_chats(bot):
    pid = supervisor(bot, await background(bot.ana))
    await bot.stop()
    [notice] = notices(bot.ana)
    assert "cancelled" in notice and "The bot was stopped" in notice
    await until(lambda: is_gone(pid))
    assert not job_folders(bot)


async def test_on_exit_keep_leaves_jobs_for_the_next_start(start):
    bot = await start(tasks={"on_exit": "keep"})
    await background(bot.ana)
    await bot.restart()
    finish(bot)
    await until(lambda: reports(bot, "DISK FULL"))


class Errands(Feature):
    """Another kind of task, whose work lives in memory."""

    def __init__(self):
        @tool(level="always", resumable=True)
        async def errand(ctx: Context):
            """Run an errand."""
            return await Tasks.of(ctx.host).manager.run(ctx, "errand", "An errand", {}, key="one", wait=False)

        super().__init__("errands", tools=[errand])

    async def start(self, host):
        self.runner = ErrandRunner()
        Tasks.of(host).manager.register("errand", self.runner)


class ErrandRunner:
    def __init__(self):
        self.results, self.started = asyncio.Queue(), False

    async def start(self, ctx, task):
        self.started = True

    async def watch(self, task):
        return Settle("completed", await self.results.get()) if self.started else Settle("dead", error="Interrupted.")

    def level(self, ctx, task, tool, arguments):
        return "always"

    def check_resume(self, task, text):
        assert task.status == "completed"

    async def resume(self, ctx, task, text):
        self.results.put_nowait(text.upper())

    async def discard(self, task):
        self.discarded = task.id


async def test_another_kind_of_task_shares_the_board_the_ping_and_recovery(start):
    bot = await start(errands := Errands())
    task_id = json.loads(await bot.ana.use("errand"))["task_id"]
    assert "An errand" in await bot.ana.say("/tasks")
    errands.runner.results.put_nowait("Milk bought")
    await bot.ana.expect("Noted.")
    assert reports(bot, "Milk bought") == ["external_input"]
    assert "AND EGGS" in await bot.ana.use("resume_task", task_id=task_id, input="and eggs")
    await bot.ana.use("errand")
    await bot.crash()
    await until(lambda: reports(bot, "Interrupted."))
