import asyncio
import json
import os
import pwd
import signal
import tempfile
from pathlib import Path

import pytest

from bot.core.errors import ConfigError
from bot.features.tasks import Tasks, sandbox, shell
from bot.loading import config_model
from bot.testing import call, until
from tests.features.tasks.shell import REPL, background, job_folders, reports, run, workspace

pytestmark = pytest.mark.usefixtures("needs_sandbox")
UNASKED = [{"tool": "exec", "level": "always"}]
REMOTE = {"agent": "far", "description": "Far away", "remote": {"url": "http://127.0.0.1", "token_env": "MINE"}}


async def question(person, count=1):
    return (await until(lambda: [message for message in person.sent if message.buttons][count - 1 :]))[0]


async def test_a_job_sees_nothing_of_the_bot_or_of_other_conversations(start):
    bot = await start(gate=UNASKED)
    (config := bot.folder / "cardloop.yaml").write_text("model: private")
    await background(bot.bo)
    [job] = job_folders(bot)
    paths = [bot.database, config, workspace(bot, bot.bo), job, job.parent / "tmux.sock", f"/proc/{os.getpid()}/cwd"]
    look = "; ".join(f"test -e {path} && echo seen" for path in paths)
    assert (await run(bot.ana, look, on_host=True))["output"] == "seen\n" * len(paths)
    assert (await run(bot.ana, look))["output"] == ""
    rights = await run(bot.ana, "test -w /usr || test -w /etc || test -w / || grep CapEff /proc/self/status")
    assert int(rights["output"].split()[1], 16) == 0


async def test_data_among_the_system_files_is_covered(start, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as system:
        monkeypatch.setattr(sandbox, "SYSTEM", (*sandbox.SYSTEM, system))
        await asyncio.to_thread(Path(system, "public").touch)
        bot = await start(data_dir=f"{system}/data")
        assert (await run(bot.ana, f"find {system} -type f"))["output"] == f"{system}/public\n"
        await bot.stop()


@pytest.mark.parametrize("on_host", [False, True])
async def test_a_job_gets_only_the_variables_passed_to_it(start, monkeypatch, on_host):
    monkeypatch.setenv("UNPASSED", "hidden-value")
    monkeypatch.setenv("PASSED", "shown-value")
    bot = await start(gate=UNASKED, tasks={"pass_env": "PASSED"})
    output = (await run(bot.ana, "env", on_host=on_host))["output"]
    assert "shown-value" in output and "hidden-value" not in output and "TMUX" not in output


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("OPENAI_API_KEY", {}),
        ("VISION_API_KEY", {}),
        ("MINE", {"providers": {"mine": {"api_key_env": "MINE"}}}),
        ("MINE", {"mcp": {"notes": {"url": "http://127.0.0.1", "token_env": "MINE"}}}),
        ("MINE", {"agents": {"main": {"tools": [REMOTE]}}}),
        ("MINE", {"plugins": {"mail": {"pass_env": ["MINE"]}}}),
        ("MINE", {"mcp": {"notes": {"command": "notes", "env": {"NOTES_TOKEN": "The-bots-own-1"}}}}),
        ("MINE", {"features": {"shop": {"accounts": [{"key_env": "MINE"}]}}}),
        ("MINE", {"web": {"proxy": "http://me:The-bots-own-1@proxy.test:8080"}}),
        ("TELEGRAM_BOT_TOKEN", {"adapters": {"telegram": {}}}),
    ],
)
def test_the_bots_own_keys_cannot_be_passed(monkeypatch, name, config):
    monkeypatch.setenv(name, "The-bots-own-1")
    monkeypatch.setenv("COPY", "Bearer The-bots-own-1")
    monkeypatch.setenv("DEPLOY_TOKEN", "Meant-for-jobs-1")
    Tasks(config_model().model_validate(config | {"tasks": {"pass_env": ["DEPLOY_TOKEN", "UNSET"]}}))
    for passed in (name, "COPY"):
        with pytest.raises(ConfigError, match=f"pass_env names {passed}") as refusal:
            Tasks(config_model().model_validate(config | {"tasks": {"pass_env": passed}}))
        assert "The-bots-own" not in str(refusal.value)


async def test_a_nearly_full_disk_stops_only_the_jobs_that_fill_it(start, monkeypatch):
    monkeypatch.setattr(shell, "KEPT_FREE", 1 << 60)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as on_a_disk:
        bot = await start(data_dir=on_a_disk)
        filler = "for i in $(seq 200); do head -c 200000 /dev/zero > part$i; sleep 0.02; done"
        assert "nearly full disk" in (await run(bot.ana, filler))["error"]
        assert (await run(bot.ana, "fallocate -l 100M big"))["exit_code"] == 128 + signal.SIGXFSZ
        assert (await run(bot.ana, "rm part* big && seq 1000 > note && sleep 0.3"))["status"] == "completed"
        await bot.stop()


async def test_a_feature_can_add_read_only_folders(bot):
    (skill := bot.folder / "skill").mkdir()
    (skill / "note").write_text("hello")

    async def mounts(conversation):
        return {"/skills/one": skill} if conversation.address == bot.ana.address else {}

    Tasks.of(bot.host).sandbox.mounts.append(mounts)
    output = (await run(bot.ana, "cat /skills/one/note; touch /skills/one/new"))["output"]
    assert output.startswith("hello") and "Read-only" in output
    assert (await run(bot.bo, "cat /skills/one/note"))["status"] == "failed"


async def test_every_way_of_running_on_the_host_needs_an_owner(bot):
    bot.model.script(call("exec", command=REPL, on_host=True))
    await bot.ana.send("Start it")
    asked = await question(bot.owner)
    assert REPL in asked.text and not job_folders(bot)
    await bot.owner.press(asked, "Approve")
    await bot.clock.run_until(lambda: reports(bot, "alive_detached"))
    await bot.settled()
    task_id = job_folders(bot)[0].name
    assert "Repeat it as `command`" in await bot.ana.use("relaunch_task", task_id=task_id)
    calls = [("resume_task", {"input": "rm x"}, "rm x"), ("relaunch_task", {"command": REPL}, REPL)]
    for count, (name, arguments, shown) in enumerate(calls, 2):
        result = asyncio.ensure_future(bot.ana.use(name, task_id=task_id, **arguments))
        asked = await question(bot.owner, count)
        assert shown in asked.text
        await bot.owner.press(asked, "Deny")
        assert "Blocked" in await result


@pytest.mark.parametrize(("tool", "level"), [("*", "confirm"), ("*", "always"), ("ex*", "always"), ("exec", "confirm")])
async def test_a_rule_that_does_not_say_so_lets_no_member_onto_the_host(start, tool, level):
    bot = await start(gate=[{"tool": tool, "level": level}])
    bot.model.script(call("exec", command="true", on_host=True))
    await bot.ana.send("Run it")
    assert "Only an owner" in await bot.ana.press(await question(bot.ana), "Approve")


async def test_a_rule_against_exec_also_holds_for_python(start):
    bot = await start(gate=[{"tool": "Exec", "level": "deny"}, {"tool": "*", "level": "always"}])
    assert "Blocked" in await bot.ana.use("python_runner", code="print(1)")


async def test_a_required_sandbox_cannot_be_left(start):
    bot = await start(gate=UNASKED, tasks={"sandbox": "required"})
    assert "must run in the sandbox" in await bot.ana.use("exec", command="true", on_host=True)


async def test_status_says_what_to_install(bot, monkeypatch):
    monkeypatch.setenv("PATH", str(bot.folder))
    await bot.restart()
    status = await bot.ana.say("/status")
    assert "install tmux" in status and "install bubblewrap" in status
    assert "tmux is not installed" in await bot.ana.use("exec", command="true")


def as_user(name):
    return {"main": {"tools": [{"kind": "tool", "id": "exec", "properties": {"run_as_user": name}}]}}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
@pytest.mark.parametrize("on_host", [False, True])
async def test_jobs_can_run_as_another_user(start, on_host):
    bot, nobody = await start(gate=UNASKED, agents=as_user("nobody")), pwd.getpwnam("nobody")
    command = "touch mine; id -u; id -G; grep CapEff /proc/self/status > /dev/stderr"
    result = json.loads(await bot.ana.use("exec", command=command, on_host=on_host))
    assert result["output"].split() == [str(nobody.pw_uid), str(nobody.pw_gid), "CapEff:", "0" * 16]
    assert (workspace(bot) / "mine").stat().st_uid == nobody.pw_uid


def test_an_unknown_user_is_a_mistake_in_the_configuration():
    with pytest.raises(ConfigError, match="does not exist"):
        Tasks(config_model().model_validate({"agents": as_user("no-such-user")}))
