"""Under default settings, a command has the network only once an owner agrees. Every server is the test's own."""

import json
import shutil

import pytest

from bot.features.tasks.offline import ADVICE, wanted_network
from bot.testing import call, until
from tests.features.tasks.shell import ALWAYS, PUBLIC, REPL, as_time_passes, decided, questions, reports, run

pytestmark = [pytest.mark.usefixtures("needs_sandbox"), pytest.mark.skipif(not shutil.which("curl"), reason="no curl")]


@pytest.fixture
async def bot(start):
    return await start(web={"allow_networks": PUBLIC})


async def test_a_command_is_told_to_ask_and_an_owner_decides_each_time(bot, serve):
    url, requests = await serve(PUBLIC)
    fetch = f"curl -s {url}/page"
    assert (await run(bot.ana, fetch))["error"] == ADVICE
    assert "Blocked" in await decided(bot.owner, "Deny", bot.ana.use("exec", command=fetch, network=True))
    assert not requests
    assert (await decided(bot.owner, "Approve", run(bot.ana, fetch, network=True)))["output"] == "the page"
    assert (await run(bot.ana, fetch))["status"] == "failed"
    assert "Blocked" in await decided(bot.owner, "Deny", bot.ana.use("exec", command=fetch, network=True))
    assert requests == ["/page"]


@pytest.mark.parametrize("button", ["Approve", ALWAYS])
async def test_a_member_cannot_agree(bot, button):
    bot.model.script(call("exec", command="true", network=True))
    await bot.ana.send("Fetch it")
    [question] = await until(lambda: questions(bot.ana))
    assert "Only an owner" in await bot.ana.press(question, button)


async def test_it_stays_in_the_sandbox_and_reaches_nothing_private(bot, serve):
    private, requests = await serve("127.0.0.1")
    command = f"test -e {bot.database} && echo seen; curl -fs {private}/page; curl -fs --noproxy '' {private}/page"
    result = await decided(bot.owner, "Approve", run(bot.ana, command, network=True))
    assert result["output"].startswith("[sandbox] Refused: 127.0.0.1 is not a public address") and not requests
    assert "error" not in result


async def test_always_outlasts_a_crash_and_covers_only_this_chats_sandbox(bot, serve):
    url, requests = await serve(PUBLIC)
    await decided(bot.owner, ALWAYS, run(bot.ana, "true", network=True))
    await bot.settled()
    await bot.crash()
    assert (await run(bot.ana, f"curl -s {url}/page"))["error"] == ADVICE
    for person, more in (bot.bo, {}), (bot.ana, {"on_host": True}):
        assert "Blocked" in await decided(bot.owner, "Deny", person.use("exec", command="true", network=True, **more))
    assert not requests
    assert (await run(bot.ana, f"curl -s {url}/page", network=True))["output"] == "the page"


async def test_what_it_prints_is_outside_content_so_the_person_confirms_the_next(bot, serve):
    url, requests = await serve(PUBLIC)
    await decided(bot.owner, ALWAYS, run(bot.ana, f"curl -s {url}/page", network=True))
    leak = bot.ana.use("exec", command=f"curl -s {url}/page?pin=1234", network=True)
    assert "Blocked" in await decided(bot.ana, "Deny", leak)
    assert "outside text" in questions(bot.ana)[-1].text and len(questions(bot.owner)) == 1 and requests == ["/page"]


async def test_always_does_not_lift_a_rule_for_exec_from_pip(bot):
    await decided(bot.owner, ALWAYS, run(bot.ana, "true", network=True))
    await bot.restart(gate=[{"tool": "exec", "level": "deny"}])
    assert "Blocked" in await bot.ana.use("python_runner", action="pip", code="./none")


async def test_resuming_and_relaunching_need_the_same_yes(bot):
    task_id = (await as_time_passes(bot, decided(bot.owner, "Approve", run(bot.ana, REPL, network=True))))["task_id"]
    await bot.clock.run_until(lambda: reports(bot, "alive_detached"))
    await bot.settled()
    for name, arguments in ("resume_task", {"input": "one"}), ("relaunch_task", {"command": REPL}):
        assert "Blocked" in await decided(bot.owner, "Deny", bot.ana.use(name, task_id=task_id, **arguments))
    await decided(bot.owner, ALWAYS, run(bot.ana, "true", network=True))
    resumed = await as_time_passes(bot, bot.ana.use("resume_task", task_id=task_id, input="two"))
    assert json.loads(resumed)["task_id"] == task_id and len(questions(bot.owner)) == 4


async def test_a_sub_agent_needs_the_same_yes(start, serve):
    agents = {"main": {"tools": ["*", {"agent": "worker", "description": "Works"}]}, "worker": {"tools": ["exec"]}}
    bot, (url, requests) = await start(agents=agents, web={"allow_networks": PUBLIC}), await serve(PUBLIC)
    bot.model.script(call("worker", request="Fetch it"), call("exec", command=f"curl -s {url}/page", network=True))
    await bot.ana.send("Have it fetched")
    [question] = await until(lambda: questions(bot.owner))
    await bot.owner.press(question, "Deny")
    await until(lambda: any("Blocked" in result for request in bot.model.requests for result in request.results))
    assert "curl" in question.text and not requests


@pytest.mark.parametrize(
    ("command", "output", "has_failed", "expected"),
    [
        ("pip install x | tail", "[Errno -3] Temporary failure in name resolution", False, True),
        ("git pull", "fatal: Could not resolve host: example.org", True, True),
        ("npm install", "npm error code EAI_AGAIN", True, True),
        ("curl -s example.org", "", True, True),
        ("curl -s http://localhost:8000", "", True, False),
        ("echo https://example.org", "https://example.org", False, False),
        ("ls missing", "No such file or directory", True, False),
    ],
)
def test_which_commands_wanted_the_network(command, output, has_failed, expected):
    assert wanted_network(command, output, has_failed) is expected


async def test_a_rule_for_exec_does_not_open_the_network_where_the_sandbox_is_required(bot):
    await bot.restart(tasks={"sandbox": "required"}, gate=[{"tool": "exec", "level": "always"}])
    assert "There is no network" in await bot.ana.use("exec", command="true", network=True)
