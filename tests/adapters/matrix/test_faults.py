"""Each fault gives a clear message and loses nothing; `init` and `doctor` find those that they can."""

import asyncio
import os
import sys

import pytest

from bot import ConfigError, Outgoing
from tests.cli.conftest import cardloop  # noqa: F401
from tests.support.synapse import PASSWORD


async def test_a_server_that_is_down_a_rate_limit_and_a_room_where_the_bot_may_not_speak(stage):
    ana, bot, relay = stage.ana, stage.bot, stage.relay
    room = await stage.room(ana, encrypted=False)

    relay.is_down = True
    await ana.say(room, "Anybody there?")
    await stage.wait(lambda: "Cannot reach the homeserver (HTTP 502)" in str(bot.host.problems()))
    relay.is_down = False
    await stage.expect(ana, room, "Noted.", step=0.5)
    await stage.wait(lambda: not bot.host.problems())

    limit = f"v1/users/{stage.me}/override_ratelimit"
    stage.synapse.admin("POST", limit, {"messages_per_second": 1, "burst_count": 1})
    posted = []
    while "rate limit asks for a pause" not in str(bot.host.problems()):
        posted.append(f"Ping {len(posted)}")
        await stage.post(ana.address, Outgoing(text=posted[-1]))
        await ana.look(50)
    stage.synapse.admin("DELETE", limit)
    await stage.settled(step=0.5)
    assert stage.texts(ana, room)[1:] == posted

    levels = await ana.request("GET", where := f"rooms/{room}/state/m.room.power_levels/")
    await ana.request("PUT", where, levels | {"events_default": 50})
    await ana.say(room, "Can you speak?")
    [(why,)] = await stage.wait(lambda: bot.sql("SELECT error FROM outbox WHERE status = 'parked'"))
    assert "may not speak" in why and "power level" in why
    await ana.request("PUT", where, levels)
    await stage.expect(ana, room, "Delayed")


async def test_a_wrong_password_and_a_revoked_or_borrowed_token(unstarted, tmp_path, monkeypatch):
    stage = unstarted

    async def stops_with(words):
        with pytest.raises(ConfigError, match=words):
            await stage.bot.bot.serve_forever()
        await stage.bot.stop()

    monkeypatch.setenv("MATRIX_PASSWORD", "Not-the-password-1")
    await stage.start(tmp_path)
    await stops_with("refused the login.*MATRIX_PASSWORD")

    stage.configure(adapters={"matrix": {"token_env": "MATRIX_TOKEN"}})
    monkeypatch.setenv("MATRIX_TOKEN", stage.synapse.log_in(stage.me))
    await stage.bot.start()
    room = await stage.room(stage.ana, encrypted=False)
    await stage.ask(stage.ana, room, "Hello", "Noted.")
    stage.synapse.sign_out(stage.me)
    await stage.ana.say(room, "Said while it was locked out")
    stopping = asyncio.create_task(stops_with("rejected the token in MATRIX_TOKEN.*revoked"))
    await stage.wait(stopping.done, step=0.5)
    await stopping

    monkeypatch.setenv("MATRIX_TOKEN", stage.synapse.log_in(stage.me))
    await stage.bot.start()
    await stage.wait(lambda: len(stage.texts(stage.ana, room)) == 2)
    assert "locked out" in stage.model.last.last
    await stage.bot.stop()
    assert os.environ["MATRIX_TOKEN"].encode() not in stage.bot.database.read_bytes()

    stage.bot.database.unlink()
    await stage.bot.start()
    await stops_with("whose encryption keys this bot does not have")


async def test_init_and_doctor(unstarted, cardloop, tmp_path, monkeypatch):  # noqa: F811
    stage = unstarted
    monkeypatch.delenv("MATRIX_PASSWORD")
    model = "--provider", "other", "--api-endpoint", stage.model.url, "--model", "m", "--owner", "matrix:@ana:x.test"
    url = stage.synapse.url
    typed = ["matrix", url, "bot", "y", "", "", stage.me, "Wrong-password-1", "y", "", "", "", PASSWORD, ""]
    status, output = await cardloop("init", *model, typed=typed)
    assert status == 0 and "whole Matrix ID" in output and "refused the login" in output, output
    secrets, config = ((tmp_path / name).read_text() for name in (".env", "cardloop.yaml"))
    assert PASSWORD in secrets and PASSWORD not in output + config

    assert f"ok    matrix: The homeserver knows the bot as {stage.me}" in (await cardloop("doctor"))[1]
    assert stage.synapse.devices(stage.me) == []
    assert "FAIL  matrix: The homeserver refused" in (await cardloop("doctor", MATRIX_PASSWORD="Wrong-password-1"))[1]

    settings = f"--set=homeserver={stage.relay.url}", f"--set=user={stage.me}", "--set=token_env=MATRIX_TOKEN"
    token = stage.synapse.log_in(stage.me)
    assert (await cardloop("init", "--force", "--platform=matrix", *settings, *model, MATRIX_TOKEN=token))[0] == 0
    stage.relay.is_down = True
    assert "Cannot reach the homeserver" in (await cardloop("doctor"))[1]
    monkeypatch.setitem(sys.modules, "vodozemac", None)
    assert "needs the `matrix` extra" in (await cardloop("doctor"))[1]
