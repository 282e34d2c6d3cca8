"""One word goes through every feature that keeps something, and then no file may hold it."""

import asyncio

import pytest

from bot.core.adapter import RetryLater, SendError, Unreachable
from bot.testing import Held, call, until
from tests.builtin.erasure.test_forget import SECRET, files_with, key_of
from tests.features.tasks.shell import job_folders, workspace


@pytest.fixture(params=["all", "key"])
def forget(request):
    async def forget(person):
        bot = person.scenario
        assert files_with(bot, SECRET)
        await person.send(f"/forget {'all confirm' if request.param == 'all' else key_of(bot, SECRET)}")
        await bot.clock.run_until(lambda: any("Erased" in reply for reply in person.replies), step=0.01)
        return files_with(bot, SECRET)

    return forget


@pytest.mark.parametrize(
    "step",
    [
        call("memory", action="remember", name="health", text=f"Has {SECRET}"),
        call("remind", text=f"Pills for {SECRET}", in_seconds=600),
        call("draft_skill", name="care", description="Care", body=f"Mind the {SECRET}"),
    ],
    ids=["memory", "remind", "draft"],
)
async def test_what_a_tool_kept(bot, forget, step):
    bot.model.script(step)
    await bot.owner.say(f"I have {SECRET}")
    assert not bot.sql("SELECT content FROM events WHERE json_extract(details, '$.failed')")
    assert not await forget(bot.owner)


@pytest.mark.parametrize("forget", ["all"], indirect=True)
async def test_written_files(bot, forget):
    bot.model.script(call("write_file", path="notes.txt", content=SECRET))
    await bot.ana.say(f"I have {SECRET}")
    assert "notes.txt" in files_with(bot, SECRET)
    assert not await forget(bot.ana)


async def test_a_delivered_reminder(bot, forget):
    bot.model.script(call("remind", text=SECRET, in_seconds=60))
    await bot.ana.say(f"I have {SECRET}")
    await bot.clock.run_until(lambda: any("⏰" in reply for reply in bot.ana.replies), step=10)
    await bot.settled()
    assert not await forget(bot.ana)


@pytest.mark.parametrize("result", ["to come", "waiting", "answered"])
async def test_a_task_with_its_output_and_its_result(start, forget, result):
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    bot.model.script(call("exec", command=f"yes {SECRET} | head -500; until [ -e go ]; do sleep 0.02; done"))
    started = asyncio.ensure_future(bot.ana.say(f"Look for {SECRET}"))
    await until(lambda: any((folder / "pid").exists() for folder in job_folders(bot)))
    await bot.clock.run_until(started.done)
    if result == "waiting":
        bot.model.script(Held())
        await bot.ana.send("Keep busy")
        await until(lambda: bot.sql("SELECT 1 FROM turns"))
        (workspace(bot) / "go").touch()
        await until(lambda: bot.sql("SELECT 1 FROM inbox"))
    elif result == "answered":
        bot.model.script(f"Found {SECRET}")
        (workspace(bot) / "go").touch()
        await bot.ana.expect("Found")
    assert not await forget(bot.ana)


@pytest.mark.parametrize("trouble", [RetryLater, Unreachable, SendError])
async def test_a_request_for_approval_that_has_not_reached_the_owner(start, forget, trouble):
    async def refuse(address, part):
        if address == bot.owner.address:
            raise trouble("refused")

    bot = await start(gate=[{"tool": "write_file", "level": "approve"}])
    bot.platform.on_send = refuse
    for person, text in (bot.bo, "Bo's"), (bot.ana, SECRET):
        bot.model.script(call("write_file", path="notes.txt", content=text))
        await person.send(f"Write {text}")
        await person.expect("approval")
    assert not await forget(bot.ana)
    assert bot.sql("SELECT 1 FROM outbox WHERE instr(message, ?)", "Bo's")


async def test_a_request_is_cut_out_of_a_merged_message(start, forget):
    async def refuse(address, part):
        if address == bot.owner.address:
            raise trouble("refused")

    bot, trouble = await start(gate=[{"tool": "write_file", "level": "approve"}]), Unreachable
    bot.platform.on_send, bot.host.adapters["test"].shows_buttons = refuse, False
    for person, text in (bot.ana, SECRET), (bot.bo, "Bo's"):
        bot.model.script(call("write_file", path="notes.txt", content=text))
        await person.send(f"Write {text}")
        await person.expect("approval")
    await until(lambda: len(bot.sql("SELECT 1 FROM outbox WHERE status = 'parked'")) == 2)
    trouble = SendError
    await bot.owner.send("I am back")
    await until(lambda: bot.sql("SELECT 1 FROM outbox WHERE instr(message, ?) AND instr(message, ?)", SECRET, "Bo's"))
    assert not await forget(bot.ana)
    assert bot.sql("SELECT 1 FROM outbox WHERE instr(message, ?)", "Bo's")
