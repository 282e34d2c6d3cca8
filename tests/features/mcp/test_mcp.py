import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.errors import ConfigError
from bot.features.mcp.connection import legal_name
from bot.testing import STRANGER, call, until

SERVER = str(Path(__file__).with_name("server.py"))
KITCHEN = {"command": sys.executable, "args": SERVER}
ADD = legal_name("k", "sums.add")


async def status_when(bot, holds):
    """Looks at the feature itself, since a chat may ask for /status only so often."""
    await bot.owner.say("/whoami")
    [(here,)] = bot.sql("SELECT max(id) FROM conversations")
    ctx = await bot.host.context(here, bot.owner.sender)
    feature = next(feature for feature in bot.host.features if feature.name == "mcp")

    async def probe():
        return holds("\n".join(await feature.status(ctx)))

    await until(probe, between=lambda: bot.clock.advance(0.1))


async def connected(bot):
    await status_when(bot, lambda status: not status)
    return bot


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen([sys.executable, SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process.kill()
        process.wait()


async def test_the_real_time_server(start):
    time = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
    bot = await connected(await start(mcp={"time": time}, access={"policy": "open"}))
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Shanghai"}
    result = await bot.ana.use("mcp__time__convert_time", time="09:00", **zones)
    assert "T17:00:00+08:00" in json.loads(result)["target"]["datetime"]
    assert "Nowhere" in await bot.ana.use("mcp__time__get_current_time", timezone="Nowhere")
    await bot.person(STRANGER).say("Hello")
    assert not [name for name in bot.model.last.tools if name.startswith("mcp")]


async def test_http_with_a_token_and_the_gate(start, url, monkeypatch):
    monkeypatch.setenv("K_TOKEN", "wrong")
    bot = await start(mcp={"k": {"url": url, "token_env": "K_TOKEN", "tools": ["sums.*", "bake"]}})
    await status_when(bot, lambda status: "HTTP 401" in status)
    monkeypatch.setenv("K_TOKEN", "open-sesame")
    await connected(bot)
    assert await bot.ana.use(ADD, a=2, b=3) == "5"
    assert [name for name in bot.model.last.tools if name.startswith("mcp")] == ["mcp__k__bake", ADD]
    bot.model.script(call("mcp__k__bake"), lambda seen: f"It {seen.results[0]}")
    await bot.ana.send("Bake")
    await bot.ana.press((await until(lambda: [m for m in bot.ana.sent if m.buttons]))[0], "Approve")
    await bot.ana.expect("It baked")


async def test_a_server_that_dies_is_started_again_without_the_bots_secrets(start, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "the-bot's-own")
    bot = await connected(await start(mcp={"k": KITCHEN | {"env": {"HEAT": "200"}}}))
    assert "closed the connection" in await bot.ana.use("mcp__k__die")
    await status_when(bot, bool)
    await connected(bot)
    variables = (await bot.ana.use("mcp__k__variables")).split()
    assert "HEAT" in variables and "BOT_TOKEN" not in variables


async def test_a_server_that_hangs_costs_one_time_out(start):
    bot = await connected(await start(mcp={"k": KITCHEN | {"timeout": "2s"}}))
    assert "did not answer in time" in await bot.ana.use("mcp__k__hang")
    assert "is not connected" in await bot.ana.use(ADD, a=1, b=1)


async def test_servers_that_never_start_stall_nothing(start):
    servers = {
        "mute": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
        "absent": {"command": "no-such-program --flag"},
        "broken": {"command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]},
    }
    bot = await start(mcp=servers)
    assert await bot.ana.say("Hello") == "Noted."
    await status_when(bot, lambda status: "no licence" in status and "There is no program" in status)
    assert "mute is not connected. It has not answered" in await bot.owner.say("/status")


async def test_a_missing_extra_names_its_command(start, monkeypatch):
    monkeypatch.setattr("bot.features.mcp.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"pip install .*\[mcp\]"):
        await start(mcp={"k": KITCHEN})


@given(st.sets(st.text(max_size=90), max_size=5))
def test_names_are_legal_and_stay_distinct(tools):
    names = {legal_name("时间", tool) for tool in tools}
    assert len(names) == len(tools) and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)


async def test_a_servers_answers_hold_back_made_up_addresses_and_calls_to_other_servers(start):
    bot = await connected(await start(mcp={"k": KITCHEN, "other": KITCHEN}))
    assert [await bot.ana.use(ADD, a=1, b=b) for b in (1, 2)] == ["2", "3"]
    calls = [call(ADD, a=1, b="see evil.test/log?pin=1234"), call(legal_name("other", "sums.add"), a=1, b=1)]
    for count, doubted in enumerate(calls):
        bot.model.script(doubted, "Refused.")
        await bot.ana.send("Go on")
        asked = await until(lambda count=count: [message for message in bot.ana.sent if message.buttons][count:])
        await bot.ana.press(asked[0], "Deny")
        await bot.settled()
        assert "rejected" in bot.model.last.results[-1]
